import type { JSX } from 'preact';
import { formatTraffic } from '../../../../shared/base/sizes.js';
import type { Report } from '../data.js';
import { count } from './format.js';

const HOUR_MS = 3_600_000;
const COLUMNS = ['Sent', 'Received', 'Both', 'Per hour'];

export function Traffic({ report: { traffic, totals, deviceCount, endMs } }: { report: Report }): JSX.Element {
  return (
    <section class="card" aria-labelledby="traffic">
      <h2 id="traffic">Bytes by device</h2>
      <div class="scroller long" tabIndex={0} role="group" aria-label="Bytes">
        <table>
          <thead>
            <tr>
              {['Device', ...COLUMNS].map((column) => (
                <th>{column}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {traffic.map(({ device, sent, received }) => (
              <tr>
                <th scope="row">{device}</th>
                {[sent, received, sent + received, ((sent + received) * HOUR_MS) / endMs].map((bytes, index) => (
                  <td data-heading={COLUMNS[index]} title={`${count(Math.round(bytes))} bytes`}>
                    {formatTraffic(bytes)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <p class="note">
        {formatTraffic(totals.bytes)} in all, with IP headers, acknowledgements and whatever was sent again.
        {traffic.length < deviceCount && ` These are the ${count(traffic.length)} busiest devices.`}
      </p>
    </section>
  );
}
