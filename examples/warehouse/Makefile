# "make python" generates what robot.py imports, and "make cpp" builds robot.cc.
OUT ?= gen
ESPERANTO ?= npx esperanto
SERVICES = $(OUT)/proto/warehouse/v1/warehouse.proto
PROTOC = protoc -I $(OUT)/proto warehouse/v1/warehouse.proto esperanto/v1/call.proto

.PHONY: python cpp
python: $(OUT)/python/warehouse/v1/warehouse_pb2.py
cpp: $(OUT)/robot

$(SERVICES): warehouse.eidl
	$(ESPERANTO) compile $< --target proto --out $(OUT)/proto

$(OUT)/python/warehouse/v1/warehouse_pb2.py: $(SERVICES)
	mkdir -p $(OUT)/python
	$(PROTOC) --python_out=$(OUT)/python --grpc_out=$(OUT)/python --plugin=protoc-gen-grpc=$$(command -v grpc_python_plugin)

$(OUT)/robot: robot.cc $(SERVICES)
	mkdir -p $(OUT)/cpp
	$(PROTOC) --cpp_out=$(OUT)/cpp --grpc_out=$(OUT)/cpp --plugin=protoc-gen-grpc=$$(command -v grpc_cpp_plugin)
	$(CXX) -std=c++17 $(CXXFLAGS) -I $(OUT)/cpp -o $@ $< $(OUT)/cpp/warehouse/v1/*.cc $(OUT)/cpp/esperanto/v1/call.pb.cc \
	  $$(pkg-config --cflags --libs grpc++ protobuf)
