version: v2
inputs:
  - directory: idl
plugins:
  - local: protoc-gen-es
    out: shared/protocol/gen
    opt:
      - target=ts
      - import_extension=js
