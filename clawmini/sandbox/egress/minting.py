"""Makes a key with its certificate, and prints both. It is a program, so that the server never loads cryptography.

With no argument, it makes an authority. With a host, it reads that authority from stdin and certifies the host.
"""

import datetime
import ipaddress
import sys

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_AUTHORITY_DAYS = 20 * 365
_HOST_DAYS = 90


def _draft(key: ec.EllipticCurvePrivateKey, subject: x509.Name, *, is_authority: bool) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=_AUTHORITY_DAYS if is_authority else _HOST_DAYS))
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)


def new_authority() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"clawmini workspace {x509.SubjectKeyIdentifier.from_public_key(key.public_key()).digest[:6].hex()}")
    return _pem(key, _draft(key, name, is_authority=True).issuer_name(name).sign(key, hashes.SHA256()))


def certify(host: str, authority: bytes) -> bytes:
    signer = serialization.load_pem_private_key(authority, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    try:
        name: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        name = x509.DNSName(host)
    key = ec.generate_private_key(ec.SECP256R1())
    draft = (
        _draft(key, _name("clawmini proxy"), is_authority=False)
        .issuer_name(x509.load_pem_x509_certificate(authority).subject)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    return _pem(key, draft.sign(signer, hashes.SHA256()))


if __name__ == "__main__":
    sys.stdout.buffer.write(certify(sys.argv[1], sys.stdin.buffer.read()) if sys.argv[1:] else new_authority())
