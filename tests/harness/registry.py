"""A schema registry on loopback, with the part of Confluent's REST API that serializers and the monitor use."""

import base64
import json
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext


class LocalRegistry(ThreadingHTTPServer):
    """Set `failure` to (status, body) to answer every request so, or clear `answering` to leave requests hanging."""

    def __init__(self, credentials=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.authorization = credentials and f"Basic {base64.b64encode(credentials.encode()).decode()}"
        self.schemas, self.subjects, self.requests = [], {}, []
        self.failure, self.answering, self.serializes = None, threading.Event(), True
        self.answering.set()

    def avro(self, schema, **options):
        """Like `protobuf` and `json_schema`: a function from a value to (body, headers), by Confluent's serializer."""
        text = json.dumps(schema) if isinstance(schema, dict | list) else schema
        return self._writer(lambda client, conf: AvroSerializer(client, text, conf=conf), **options)

    def protobuf(self, message_type, **options):
        return self._writer(lambda client, conf: ProtobufSerializer(message_type, client, conf=conf), **options)

    def json_schema(self, schema, **options):
        return self._writer(lambda client, conf: JSONSerializer(json.dumps(schema), client, conf=conf), **options)

    def register(self, subject, schema):
        if schema not in self.schemas:
            self.schemas.append(schema)
        number, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        return self._found(number) | {"subject": subject, "version": versions.index(number) + 1}

    def answer(self, path, query, posted):
        form = query.get("format", [None])[0]
        numbers = {str(key): n for n in range(1, len(self.schemas) + 1) for key in (n, uuid.UUID(int=n))}
        match path:
            case ["subjects", subject, "versions"] | ["subjects", subject] if posted:
                return 200, self.register(subject, posted)
            case ["subjects", subject, "versions", version] if subject in self.subjects:
                found = self._found(self.subjects[subject][int(version) - 1], form)
                return 200, found | {"subject": subject, "version": int(version)}
            case ["schemas", "ids" | "guids", key] if key in numbers:
                return 200, self._found(numbers[key], form)
            case ["schemas", "ids" | "guids", key]:
                return 404, {"error_code": 40403, "message": f"Schema {key} not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _found(self, number, form="serialized"):
        schema = self.schemas[number - 1] | {"id": number, "guid": str(uuid.UUID(int=number))}
        if schema.get("schemaType") == "PROTOBUF" and not (form == "serialized" and self.serializes):
            schema["schema"] = 'syntax = "proto3";'  # the source text, which is all that comes unless asked otherwise
        return {key: value for key, value in schema.items() if (key, value) != ("schemaType", "AVRO")}

    def _writer(self, serializer_of, in_header=False, topic="predictions", field=MessageField.VALUE):
        conf = {"subject.name.strategy.type": "TOPIC"}
        conf |= {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
        serializer = serializer_of(SchemaRegistryClient({"url": self.url}), conf)

        def write(value):
            context = SerializationContext(topic, field, headers=[])
            return serializer(value, context), context.headers

        return write


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._respond(None)

    def do_POST(self):
        self._respond(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def log_message(self, *_):
        pass

    def _respond(self, posted):
        registry, url = self.server, urlsplit(self.path)
        registry.requests.append(self.path)
        registry.answering.wait()
        if registry.failure:
            status, body = registry.failure
        elif registry.authorization and self.headers["Authorization"] != registry.authorization:
            status, body = 401, {"error_code": 401, "message": f"Unauthorized: {self.headers['Authorization']}"}
        else:
            path = [unquote(part) for part in url.path.strip("/").split("/")]
            status, body = registry.answer(path, parse_qs(url.query), posted)
        content = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)


@contextmanager
def local_registry(**options):
    with LocalRegistry(**options) as registry:
        threading.Thread(target=registry.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield registry
        finally:
            registry.answering.set()
            registry.shutdown()
