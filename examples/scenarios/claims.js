// Hears of damaged parcels, wherever they are scanned.
export default async function claims(device, { log }) {
  await device.subscribe('kind == "scan" && damaged == true', ({ from, attributes }) => {
    log(`parcel ${attributes.parcel} of ${from} is damaged`);
  });
}
