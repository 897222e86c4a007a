// In blocks. The vans and the page both use it.
export const TOWN = { east: 12, south: 8 };
export const DEAD_ZONE = { east: 9, south: 2, radius: 1.7 };

export const nameOf = ({ east, south }) => `${String.fromCharCode(65 + east)}${south + 1}`;
