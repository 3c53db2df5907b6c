"""Each of Ray's replicas opens a gRPC port on every interface, and no setting narrows that."""

from grpc.aio._server import Server

add_port = Server.add_insecure_port
Server.add_insecure_port = lambda server, address: add_port(server, address.replace("[::]", "127.0.0.1"))
