"""A message from anybody. It is always read, and gives text that can be stored and shown."""

from clawmini.core import text
from clawmini.integrations.mail.mime import Mail

SEEDS = [
    b"From: =?utf-8?q?Zo=C3=AB?= <zoe@example.com>\r\nSubject: =?iso-2022-jp?b?GyRCJCIbKEI=?=\r\n"
    b'Content-Type: text/plain; charset="utf-7"\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n+AOk-=E9=\r\n',
    b"From: a@example.com\nContent-Type: multipart/mixed; boundary=b\n\n--b\n"
    b"Content-Type: multipart/alternative; boundary=c\n\n--c\nContent-Type: text/html\n\n"
    b'<meta charset=koi8-r><p>\xf0&#233;<a href="https://example.com">a</a><![if x]><script>x</script>\n--c--\n--b\n'
    b"Content-Disposition: attachment; filename*0*=utf-8''a%C3; filename*1*=%A9.txt\n"
    b"Content-Transfer-Encoding: base64\n\naGk=\n--b\nContent-Type: message/rfc822; name=a.eml\n\n"
    b"Subject: \xe9\nContent-Type: multipart/mixed; boundary=d\n\n--d\n\nhi\n--d--\n--b\n"
    b"Content-Type: message/delivery-status\n\nStatus: 5.0.0\n\n--b\n"
    b"Content-Type: image/png\nContent-Transfer-Encoding: x-uuencode\n\nbegin 644 a\n#:&D*\n`\nend\n--b--\n",
]


def run(data):
    mail = Mail(data, len(data))
    names = [attachment.name for attachment in mail.attachments]
    for shown in (mail.text, mail.headers.sender, mail.headers.line("Subject"), *names):
        assert text.harmless(shown).encode() == shown.encode()
    assert all(isinstance(attachment.data, bytes) for attachment in mail.attachments)


def prepare(folder):
    return run
