import socket
from concurrent.futures import ThreadPoolExecutor

from rota_live import thin


def test_a_waiting_command_outlasts_a_rejoin_that_is_never_answered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers = [(thin.RESUME, b"again"), None, (thin.EXIT, b"9")]
    with socket.socket(socket.AF_UNIX) as server, ThreadPoolExecutor() as pool:
        server.bind("socket")
        server.listen()
        server.settimeout(30)
        status = pool.submit(thin.run, "sbatch", [], "socket")
        for answer in answers:
            with server.accept()[0] as peer:
                peer.recv(1 << 20)
                if answer:
                    kind, payload = answer
                    peer.sendall(kind + len(payload).to_bytes(4, "big") + payload)
        assert status.result(30) == 9
