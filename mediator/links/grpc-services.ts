import { createRequire } from 'node:module';
import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { type FileDescriptorProto, FileDescriptorProtoSchema } from '@bufbuild/protobuf/wkt';
import type { MethodDefinition, Server, UntypedHandleCall } from '@grpc/grpc-js';
import type { HealthImplementation } from 'grpc-health-check';

const HEALTH_METHODS = {
  '/grpc.health.v1.Health/Check': 'unary',
  '/grpc.health.v1.Health/List': 'unary',
  '/grpc.health.v1.Health/Watch': 'serverStream',
};
const REFLECTION_METHODS = {
  '/grpc.reflection.v1.ServerReflection/ServerReflectionInfo': 'bidi',
  '/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo': 'bidi',
};

const load: {
  (name: 'grpc-health-check'): typeof import('grpc-health-check');
  (name: '@grpc/reflection'): typeof import('@grpc/reflection');
} = createRequire(import.meta.url);

type Method = MethodDefinition<unknown, unknown> & { readonly handle: UntypedHandleCall | undefined };

/**
 * gRPC's standard health and reflection services. Their libraries parse .proto files as they load, and again for each
 * server, of which every connection here has its own. So they are loaded at the first call, and once.
 */
export class GrpcServices {
  readonly #methods = new Map<string, Method>();
  #health: HealthImplementation | undefined;
  #isServing = false;

  /** `files` declare the server's own services, and all that those import. */
  constructor(private readonly files: readonly FileDescriptorProto[]) {}

  setServing(isServing: boolean): void {
    if (isServing === this.#isServing) return;
    this.#isServing = isServing;
    this.#showStatus();
  }

  /** Probes, such as those of Kubernetes, bring no certificate. So a stranger to the realm gets health, and no more. */
  addTo(server: Server, { isStranger }: { isStranger: boolean }): void {
    for (const [path, type] of Object.entries({ ...HEALTH_METHODS, ...(isStranger ? {} : REFLECTION_METHODS) })) {
      server.register<unknown, unknown>(
        path,
        (...call: unknown[]) => {
          const { handle } = this.#method(path);
          if (handle !== undefined) Reflect.apply(handle, undefined, call);
        },
        (response) => this.#method(path).responseSerialize(response),
        (bytes) => this.#method(path).requestDeserialize(bytes),
        type,
      );
    }
  }

  #method(path: string): Method {
    if (this.#health === undefined) this.#load();
    const method = this.#methods.get(path);
    if (method === undefined) throw new Error(`The gRPC libraries do not serve ${path}.`);
    return method;
  }

  #load(): void {
    const collector: Pick<Server, 'addService'> = {
      addService: (service, handlers) => {
        for (const [name, method] of Object.entries(service)) {
          const handle = handlers[name] ?? handlers[method.originalName ?? name];
          this.#methods.set(method.path, { ...method, handle });
        }
      },
    };
    const health = load('grpc-health-check');
    this.#health = new health.HealthImplementation();
    this.#health.addToServer(collector);
    this.#showStatus();

    const healthFiles = health.service.Check?.requestType.fileDescriptorProtos ?? [];
    const fileDescriptorProtos = [...this.files.map(bytesOf), ...healthFiles.map(withProperMapEntries)];
    // Of each definition the library reads only its files.
    const files = { format: 'Protocol Buffer 3 EnumDescriptorProto', type: {}, fileDescriptorProtos } as const;
    new (load('@grpc/reflection').ReflectionService)({ files }).addToServer(collector);
  }

  #showStatus(): void {
    const names = this.files.flatMap((file) => file.service.map(({ name }) => `${file.package}.${name}`));
    // The empty name stands for the server as a whole.
    for (const name of ['', ...names]) this.#health?.setStatus(name, this.#isServing ? 'SERVING' : 'NOT_SERVING');
  }
}

function bytesOf(file: FileDescriptorProto): Buffer {
  return Buffer.from(toBinary(FileDescriptorProtoSchema, file));
}

/** protobuf.js leaves "Entry" off the name of a map's entries, and clients in Go, such as grpcurl, refuse the file. */
function withProperMapEntries(descriptor: Buffer): Buffer {
  const file = fromBinary(FileDescriptorProtoSchema, descriptor);
  for (const { nestedType, field: fields } of file.messageType) {
    for (const entry of nestedType.filter(({ name, options }) => options?.mapEntry && !name.endsWith('Entry'))) {
      for (const field of fields) if (field.typeName === entry.name) field.typeName += 'Entry';
      entry.name += 'Entry';
    }
  }
  return bytesOf(file);
}
