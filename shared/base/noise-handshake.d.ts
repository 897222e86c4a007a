// The package has no types of its own.
declare module 'noise-handshake' {
  type KeyPair = import('./platform.js').KeyPair;

  export interface Curve {
    readonly ALG: string;
    readonly PKLEN: number;
    generateKeyPair(secretKey?: Uint8Array): KeyPair;
    dh(publicKey: Uint8Array, own: KeyPair): Uint8Array;
  }

  const Noise: new (
    pattern: 'XX',
    isInitiator: boolean,
    keys: KeyPair,
    options: { curve: Curve },
  ) => import('./platform.js').NoiseState & { initialise(prologue: Uint8Array): void };
  export default Noise;
}
