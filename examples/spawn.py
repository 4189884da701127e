"""Spawns a job through Muster's gRPC API, streams its output, and exits with its status.

It needs grpcio and the Python form of the protos:

    protoc -I protos --python_out=DIR protos/muster/v1/*.proto
    PYTHONPATH=DIR python3 examples/spawn.py --controller HOST:PORT --certs CERTS -n 4 hostname
"""

import argparse
import sys
import uuid
from pathlib import Path

import grpc
from muster.v1 import job_pb2, jobs_pb2


def connect(address: str, certs: Path | None) -> grpc.Channel:
    if certs is None:
        return grpc.insecure_channel(address)
    credentials = grpc.ssl_channel_credentials(
        *((certs / name).read_bytes() for name in ("ca.crt", "tls.key", "tls.crt"))
    )
    # A controller's certificate names its role, whatever its address is.
    options = [("grpc.ssl_target_name_override", "controller.muster")]
    return grpc.secure_channel(address, credentials, options)


def run(channel: grpc.Channel, argv: list[str], ranks: int) -> int:
    def method(name: str, kind: str = "unary_unary") -> grpc.UnaryUnaryMultiCallable:
        return getattr(channel, kind)(
            f"/muster.v1.Jobs/{name}",
            request_serializer=getattr(jobs_pb2, f"{name}Request").SerializeToString,
            response_deserializer=getattr(jobs_pb2, f"{name}Response").FromString,
        )

    spec = job_pb2.JobSpec(apps=[job_pb2.App(argv=argv, count=ranks)])
    job = method("Spawn")(jobs_pb2.SpawnRequest(spec=spec, request_id=str(uuid.uuid4()))).job

    request = jobs_pb2.StreamOutputRequest(job_id=job.id, follow=True)
    for response in method("StreamOutput", "unary_stream")(request):
        for chunk in response.chunks:
            stream = sys.stderr if chunk.stream == job_pb2.OutputChunk.STREAM_STDERR else sys.stdout
            stream.buffer.write(chunk.data)
            stream.flush()

    result = method("Wait")(jobs_pb2.WaitRequest(job_id=job.id)).job.result
    if result.message:
        print(result.message, file=sys.stderr)
    return int(result.exit_status)


def main() -> int:
    parser = argparse.ArgumentParser(description="Run a job through Muster's gRPC API.")
    parser.add_argument("--controller", required=True, help="unix:PATH or HOST:PORT")
    parser.add_argument("--certs", type=Path, help="directory with ca.crt, tls.crt and tls.key")
    parser.add_argument("-n", type=int, default=1, help="number of ranks")
    parser.add_argument("argv", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    try:
        with connect(arguments.controller, arguments.certs) as channel:
            return run(channel, arguments.argv, arguments.n)
    except grpc.RpcError as error:
        print(f"{error.code().name}: {error.details()}", file=sys.stderr)
        return 125


if __name__ == "__main__":
    sys.exit(main())
