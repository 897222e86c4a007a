/** The methods of a shared space. Their bodies are `SpaceRequest` and `SpaceAnswer` of idl/pdu.proto. */
export type SpaceOperation = '$read' | '$take' | '$claim' | '$done' | '$release' | '$extend' | '$scan';
