"""Turns the .proto files in gen/ into the Python modules that van.py imports. "npm run compile" runs it."""
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

if not find_spec("grpc"):
    sys.exit(f"{sys.executable} has no gRPC. Run: python3 -m pip install -r requirements.txt")

# A system's packages have protoc and its plugin as programs, and pip has both in one module.
if plugin := shutil.which("grpc_python_plugin"):
    protoc = ["protoc", f"--plugin=protoc-gen-grpc_python={plugin}"]
elif find_spec("grpc_tools"):
    protoc = [sys.executable, "-m", "grpc_tools.protoc"]
else:
    sys.exit(f"{sys.executable} has no gRPC tools. Run: python3 -m pip install -r requirements.txt")

files = [str(path) for path in Path("gen").rglob("*.proto")]
sys.exit(subprocess.call([*protoc, "-Igen", "--python_out=gen", "--grpc_python_out=gen", *files]))
