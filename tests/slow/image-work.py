"""Uses the modules that have a library behind them. With an argument, answers one request over TLS instead."""

import bz2, ctypes, decimal, gzip, hashlib, http.server, lzma, sqlite3, ssl, sys, uuid, zlib
from xml.etree import ElementTree

TEXT = " ".join(str(n**3) for n in range(20000)).encode()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = gzip.compress(TEXT)
        self.send_response(200)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if sys.argv[1:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.timeout = 120
    print(server.server_port, flush=True)
    server.handle_request()
    sys.exit()

for codec in bz2, lzma, zlib:
    packed = codec.compress(TEXT)
    assert codec.decompress(packed) == TEXT
    print([hashlib.new(name, packed).hexdigest() for name in ("md5", "sha1", "sha512", "sha3_256")])
print(hashlib.scrypt(b"word", salt=b"salt", n=256, r=8, p=1).hex())
print(decimal.Decimal(2).sqrt(), uuid.uuid5(uuid.NAMESPACE_DNS, "example.com"))
print([node.attrib for node in ElementTree.fromstring("<a><b c='&amp;'/><b d='&#945;'/></a>")])

database = sqlite3.connect("work.db")
database.create_function("crc", 1, lambda word: zlib.crc32(word.encode()))
print(database.execute("select sum(crc(word)) from t").fetchall())

numbers = (ctypes.c_int * 5)(5, 1, 7, 33, 2)
pointer = ctypes.POINTER(ctypes.c_int)
ctypes.CDLL("libc.so.6").qsort(numbers, 5, 4, ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(lambda a, b: a[0] - b[0]))
# No program links to this function. It is there because this line names it.
print(list(numbers), ctypes.CDLL("libz.so.1").zlibCompileFlags())
