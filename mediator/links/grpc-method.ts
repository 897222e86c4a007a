// What both ends of a link's gRPC call agree on.
import type { ChannelOptions } from '@grpc/grpc-js';
import { Federation } from '../../shared/protocol/gen/federation_pb.js';
import { LINK_FRAME_BYTES } from './links.js';
import { WINDOW_BYTES } from './pieces.js';

export const LINK_PATH = `/${Federation.typeName}/${Federation.method.link.name}`;

export const CHANNEL_OPTIONS: ChannelOptions = {
  'grpc.max_receive_message_length': LINK_FRAME_BYTES,
  'grpc-node.flow_control_window': WINDOW_BYTES,
  'grpc.enable_channelz': 0,
  // Links have faster pings of their own. These clear away connections that no link watches any more.
  'grpc.keepalive_time_ms': 30_000,
  'grpc.keepalive_timeout_ms': 60_000,
};

/** Frames are already in their wire form. */
export const unchanged = (frame: Buffer): Buffer => frame;
