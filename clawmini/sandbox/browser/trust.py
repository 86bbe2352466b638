"""Runs in the sandbox, and makes a new browser profile trust the authorities in a PEM file.

Arguments: FOLDER FILE

Chromium reads no SSL_CERT_FILE, only an NSS database, and its switches for this would skip verification. NSS is there
wherever Chromium is, but its certutil seldom is. This runs on Python 3.8 and later.
"""

import binascii
import ctypes
import sys

_TRUSTED_FOR_SERVERS = (1 << 3) | (1 << 4)  # CERTDB_VALID_CA and CERTDB_TRUSTED_CA


class _Item(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("data", ctypes.c_char_p), ("length", ctypes.c_uint))


def main(folder: str, file: str) -> None:
    nss = ctypes.CDLL("libnss3.so")
    for function in (nss.PK11_GetInternalKeySlot, nss.CERT_GetDefaultCertDB, nss.CERT_NewTempCertificate):
        function.restype = ctypes.c_void_p
    if nss.NSS_InitReadWrite(f"sql:{folder}".encode()):
        sys.exit("NSS cannot make its database.")
    slot, database = ctypes.c_void_p(nss.PK11_GetInternalKeySlot()), ctypes.c_void_p(nss.CERT_GetDefaultCertDB())
    nss.PK11_InitPin(slot, None, b"")
    with open(file) as pem:
        blocks = pem.read().split("-----BEGIN CERTIFICATE-----")[1:]
    for number, block in enumerate(blocks):
        encoded = binascii.a2b_base64(block.partition("-----")[0])
        item = ctypes.byref(_Item(0, encoded, len(encoded)))
        if certificate := ctypes.c_void_p(nss.CERT_NewTempCertificate(database, item, None, 0, 1)):
            nss.PK11_ImportCert(slot, certificate, ctypes.c_ulong(0), b"added %d" % number, 0)
            nss.CERT_ChangeCertTrust(database, certificate, (ctypes.c_uint * 3)(_TRUSTED_FOR_SERVERS, 0, 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
