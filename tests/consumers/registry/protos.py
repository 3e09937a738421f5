"""Protobuf message classes, declared as protoc would declare them."""

from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    struct_pb2,
    text_format,
    timestamp_pb2,
    wrappers_pb2,
)

_FILES = [
    """name: "shop/common.proto" package: "shop" syntax: "proto3"
    enum_type { name: "Verdict" value { name: "FINE" number: 0 } value { name: "FRAUD" number: 1 } }
    message_type { name: "Output"
      field { name: "probability" number: 1 type: TYPE_FLOAT }
      field { name: "inner" number: 2 type_name: ".shop.Output" } }""",
    """name: "shop/events.proto" package: "shop" syntax: "proto3"
    dependency: ["shop/common.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto",
      "google/protobuf/struct.proto"]
    message_type { name: "Prediction"
      field { name: "id" number: 1 type: TYPE_STRING }
      field { name: "score" number: 2 type: TYPE_FLOAT }
      field { name: "label" number: 3 type: TYPE_INT32 }
      field { name: "account_id" number: 4 type: TYPE_INT64 }
      field { name: "verdict" number: 5 type_name: ".shop.Verdict" }
      field { name: "at" number: 6 type_name: ".google.protobuf.Timestamp" }
      field { name: "wrapped" number: 7 type_name: ".google.protobuf.FloatValue" }
      field { name: "output" number: 8 type_name: ".shop.Output" }
      field { name: "outputs" number: 9 label: LABEL_REPEATED type_name: ".shop.Output" }
      field { name: "vector" number: 10 label: LABEL_REPEATED type: TYPE_FLOAT }
      field { name: "by_class" number: 11 label: LABEL_REPEATED type_name: ".shop.Prediction.ByClassEntry" }
      field { name: "extra" number: 12 type_name: ".google.protobuf.Struct" }
      field { name: "truth" number: 13 type: TYPE_BOOL oneof_index: 0 proto3_optional: true }
      field { name: "class" number: 14 type: TYPE_BYTES }
      oneof_decl { name: "_truth" }
      nested_type { name: "ByClassEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_INT32 } field { name: "value" number: 2 type: TYPE_FLOAT } } }
    message_type { name: "Outcome"
      field { name: "label" number: 1 type: TYPE_INT32 }
      nested_type { name: "Unused" }
      nested_type { name: "Appeal" field { name: "label" number: 7 type: TYPE_STRING } } }""",
    """name: "v2.proto" package: "inference" syntax: "proto3"
    message_type { name: "ServerLiveRequest" }
    message_type { name: "ModelInferResponse"
      field { name: "model_name" number: 1 type: TYPE_STRING }
      field { name: "id" number: 3 type: TYPE_STRING }
      field { name: "parameters" number: 4 label: LABEL_REPEATED type_name: "ParametersEntry" }
      field { name: "outputs" number: 5 label: LABEL_REPEATED type_name: "InferOutputTensor" }
      field { name: "raw_output_contents" number: 6 label: LABEL_REPEATED type: TYPE_BYTES }
      nested_type { name: "ParametersEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type_name: "Parameter" } }
      nested_type { name: "InferOutputTensor"
        field { name: "name" number: 1 type: TYPE_STRING }
        field { name: "datatype" number: 2 type: TYPE_STRING }
        field { name: "shape" number: 3 label: LABEL_REPEATED type: TYPE_INT64 }
        field { name: "contents" number: 5 type_name: "InferTensorContents" } } }
    message_type { name: "Parameter" field { name: "string_param" number: 3 type: TYPE_STRING } }
    message_type { name: "InferTensorContents"
      field { name: "int64_contents" number: 3 label: LABEL_REPEATED type: TYPE_INT64 }
      field { name: "fp32_contents" number: 6 label: LABEL_REPEATED type: TYPE_FLOAT }
      field { name: "fp64_contents" number: 7 label: LABEL_REPEATED type: TYPE_DOUBLE }
      field { name: "bytes_contents" number: 8 label: LABEL_REPEATED type: TYPE_BYTES } }""",
]

_pool = descriptor_pool.DescriptorPool()
for _module in timestamp_pb2, wrappers_pb2, struct_pb2:
    _pool.AddSerializedFile(_module.DESCRIPTOR.serialized_pb)
for _text in _FILES:
    _pool.Add(text_format.Parse(_text, descriptor_pb2.FileDescriptorProto()))

Prediction, Outcome, Appeal, Response = (
    message_factory.GetMessageClass(_pool.FindMessageTypeByName(name))
    for name in ("shop.Prediction", "shop.Outcome", "shop.Outcome.Appeal", "inference.ModelInferResponse")
)
