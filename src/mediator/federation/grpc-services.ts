import { toBinary, type DescFile } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema } from '@bufbuild/protobuf/wkt';
import type { Server } from '@grpc/grpc-js';
import { ReflectionService } from '@grpc/reflection';
import { HealthImplementation, service as healthService } from 'grpc-health-check';
import { Federation } from '../../tuple/gen/federation_pb.js';

/** The empty name stands for the server as a whole. */
const HEALTH_NAMES = ['', Federation.typeName];

type Service = Parameters<Server['addService']>;

/** Made once, because the library parses its .proto files for each server, and here each connection has a server. */
let reflection: readonly Service[] | undefined;

/** gRPC's standard health and reflection services. */
export class GrpcServices {
  readonly #health = new HealthImplementation(Object.fromEntries(HEALTH_NAMES.map((name) => [name, 'NOT_SERVING'])));
  #isServing = false;

  setServing(isServing: boolean): void {
    if (isServing === this.#isServing) return;
    this.#isServing = isServing;
    for (const name of HEALTH_NAMES) this.#health.setStatus(name, isServing ? 'SERVING' : 'NOT_SERVING');
  }

  /** Probes, such as those of Kubernetes, bring no certificate. So a stranger to the realm gets health, and no more. */
  addTo(server: Server, { isStranger }: { isStranger: boolean }): void {
    this.#health.addToServer(server);
    if (!isStranger) for (const service of (reflection ??= reflectionServices())) server.addService(...service);
  }
}

function reflectionServices(): Service[] {
  const healthFiles = Object.values(healthService).flatMap(({ requestType }) => requestType.fileDescriptorProtos);
  const fileDescriptorProtos = [...descriptorsOf(Federation.file), ...healthFiles];
  const services: Service[] = [];
  // Of each definition the library reads only its files.
  const files = { format: 'Protocol Buffer 3 EnumDescriptorProto', type: {}, fileDescriptorProtos } as const;
  new ReflectionService({ files }).addToServer({ addService: (...service) => void services.push(service) });
  return services;
}

function descriptorsOf({ proto, dependencies }: DescFile): Buffer[] {
  return [...dependencies.flatMap(descriptorsOf), Buffer.from(toBinary(FileDescriptorProtoSchema, proto))];
}
