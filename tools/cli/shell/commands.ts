// The shell tools' flags and help. What they do is loaded when one of them runs.
import { Option, type Command } from 'commander';
import { PRIORITIES } from '../../../shared/base/pipe.js';
import { addSourceOptions } from '../compiler-commands.js';
import { addConnectionOptions } from '../connection.js';
import { repeated } from '../settings.js';
import type { Terminal } from '../terminal.js';
import type { ShellFlags } from './flags.js';
import type { Run } from './run.js';

const JSON_SOURCES = 'JSON, @FILE, or - for stdin';
const JSON_HELP = 'print to stdout, one JSON object a line';
const RECORDS_HELP = "the input is another command's --json output: send each line's values, metadata and lease";
const LEASE_HELP = 'how long it may wait for its receiver (default: 7d)';
const REPLACE_HELP = 'take the place of an older one under this key that still waits; needs --id or --credentials';
const WRITE_TIMEOUT_HELP = 'give up and withdraw it (default: 30s; with --until consumed, the lease)';
const VALUES_HELP = `Values are JSON, in which a number is a double. Other types are tagged:
  {"$long": 3}  {"$long long": "9007199254740993"}  {"$double": "NaN"}
  {"$bytes": "AAE="}  {"$enum": "RED"}  {"$map": [[1, "one"]]}`;
const EXIT_HELP = `Exit codes: 0 success, 1 failure, 2 bad input, 3 timed out, 4 no match,
  5 declared exception, 130 interrupted.`;

export function addShellCommands(program: Command, terminal: Terminal = process): void {
  const perform = async (flags: ShellFlags, work: (run: Run) => Promise<void>): Promise<void> =>
    (await import('./run.js')).perform(terminal, flags, work);
  addCall(program, perform);
  addEventCommands(program, perform);
  addFileCommands(program, perform);
  addQos(program, perform);
  const space = program.command('space').description('write, read, take, export and import tuples');
  addTupleCommands(space, perform);
  addTransferCommands(space, perform);
}

type Perform = (flags: ShellFlags, work: (run: Run) => Promise<void>) => Promise<void>;

function addCall(program: Command, perform: Perform): void {
  const command = program
    .command('call')
    .description('call a method of an .eidl file, with no generated code')
    .argument('<file>', 'an .eidl or .idl file, or a folder')
    .argument('<address>', 'a peer, a group or service:NAME; for notify and solres, the server to speak as')
    .argument('<method>', 'like reserve, or warehouse.Dispatch.reserve')
    .argument('[arguments]', JSON_SOURCES)
    .option('--timeout <time>', 'how long to wait (default: 30s; with --until consumed, the lease)')
    .option('--lease <time>', 'how long it may wait to start (default: its @lease, else the timeout; one-way 7d)')
    .addOption(untilOption())
    .addOption(priorityOption('its @priority, else normal'))
    .option('--replace <key>', REPLACE_HELP)
    .option('--retain <key>', 'the latest call under this key also reaches those who join or listen later')
    .addOption(
      new Option('--clear <key>', 'make no call, and end what the method retains under this key').conflicts([
        'retain',
        'until',
        'lease',
        'replace',
        'metadata',
      ]),
    )
    .option('--affinity <text>', "a service's calls with the same text start in order (default: the sender)")
    .addOption(new Option('--spread', 'no affinity: the member with the most room gets it').conflicts('affinity'))
    .addOption(metadataOption());
  finish(addSourceOptions(command), [
    `call warehouse.eidl hub@north/dispatch reserve '{"sku": "bolt", "count": 2}'`,
    'call warehouse.eidl group:pickers report @report.json',
    'call fleet.eidl group:vans configure @config.json --retain config --until consumed --timeout 1m',
    'call warehouse.eidl service:dispatch reserve @order.json --affinity order-17',
    `call warehouse.eidl hub@north/dispatch alarm '{"zone": "A", "level": 3}' --id hub@north`,
    `call warehouse.eidl dispatch locate '{"zone": "A"}' --timeout 2s`,
  ]).action((file: string, address: string, method: string, input: string | undefined, flags: ShellFlags) =>
    perform(flags, async (run) => (await import('../call/call.js')).call(run, { file, address, method, input })),
  );
}

function addEventCommands(program: Command, perform: Perform): void {
  const publish = program
    .command('publish')
    .description('publish an event')
    .argument('[attributes]', JSON_SOURCES)
    .addOption(new Option('--xml <file>', 'publish this XML document, or - for stdin').conflicts('records'))
    .addOption(
      new Option('--document <file>', 'publish this JSON or XML document, or - for stdin').conflicts([
        'records',
        'xml',
      ]),
    )
    .option('--retain <key>', 'the latest event under this key also reaches later subscribers');
  finish(addWriteOptions(publish), [
    `publish '{"unit": "shelf", "id": 123}'`,
    `publish '{"temp": -15}' --retain cold-store-4 --lease 10m`,
    'publish @recorded.jsonl --records',
    'publish --xml order.xml',
  ]).action((input: string | undefined, flags: ShellFlags) =>
    perform(flags, async (run) => (await import('./events.js')).publish(run, input)),
  );

  const subscribe = program
    .command('subscribe')
    .description('print the events that match a filter')
    .argument('[filter]', 'like \'unit == "shelf" && id > 100\' (default: every event)')
    .option('--threshold <degree>', 'the least degree that matches, from 0 to 1 (default: any above 0)')
    .option('--xpath <xpath>', 'only documents that this XPath matches')
    .addOption(repeatedOption('--xmlns <prefix=uri>', 'a namespace for --xpath'))
    .option('--documents', 'print each document as it was published, in place of its attributes')
    .option('--count <n>', 'end after this many events')
    .option('--timeout <time>', 'end after this long; exit 3 if --count was not reached')
    .option('--name <name>', 'keep collecting between runs, under this name; needs --id or --credentials')
    .option('--service <name>', 'share the events: each goes to one of the subscribers that give this name')
    .option('--lease <time>', 'how long a named subscription lasts between runs (default: 1d)')
    .addOption(
      new Option('--unsubscribe', 'end the named subscription and drop its backlog').conflicts([
        'threshold',
        'count',
        'timeout',
        'lease',
      ]),
    )
    .option('--json', JSON_HELP);
  finish(subscribe, [
    `subscribe 'unit == "shelf" && id > 100'`,
    `subscribe 'temp > -5' --count 1 --timeout 30s --json`,
    `subscribe 'about(size, 75, 20)' --threshold 0.5`,
    `subscribe --xpath '/order/item[@sku="a" and qty>2]' --documents`,
    `subscribe 'level >= 3' --name alarms --id logger@north --timeout 5s`,
  ]).action((filter: string | undefined, flags: ShellFlags) =>
    perform(flags, async (run) => (await import('./events.js')).subscribe(run, filter)),
  );
}

function addFileCommands(program: Command, perform: Perform): void {
  const send = program
    .command('send')
    .description('send files; after a break, sending one again goes on from what its receiver has')
    .argument('<address>', 'a peer that receives files, like hub@north/logs')
    .argument('<files...>')
    .option('--name <name>', "what the receiver calls the file (default: the file's own name)")
    .option('--key <key>', 'sending the file again under this key delivers it no second time')
    .addOption(priorityOption('low'))
    .option('--lease <time>', 'how long each may take to arrive (default: 7d)')
    .addOption(
      new Option('--until <stage>', 'consumed also waits for a receiver that is away (default: stored)').choices([
        'stored',
        'consumed',
      ]),
    )
    .option('--timeout <time>', 'stop after this long, and keep what was sent (default: the lease)')
    .option('--state <file>', 'record what was sent, to go on even while the receiver is away; needs --id')
    .option('--json', JSON_HELP);
  finish(
    send,
    ['send hub@north/logs monday.log tuesday.log', 'send van-9@south/updates map.tar --key map-41'],
    [],
  ).action((address: string, files: string[], flags: ShellFlags) =>
    perform(flags, async (run) => (await import('./files.js')).send(run, address, files)),
  );

  const receive = program
    .command('receive')
    .description('put the files that are sent to a peer in a directory, and print the path of each')
    .argument('<peer>', 'the name to receive under, like logs')
    .argument('<directory>')
    .option('--count <n>', 'end after this many files')
    .option('--timeout <time>', 'end after this long; exit 3 if --count was not reached')
    .option('--json', JSON_HELP);
  finish(receive, ['receive logs incoming --id hub@north', 'receive updates . --id van-9@south --count 1'], []).action(
    (peer: string, directory: string, flags: ShellFlags) =>
      perform(flags, async (run) => (await import('./files.js')).receive(run, peer, directory)),
  );
}

function addQos(program: Command, perform: Perform): void {
  const command = program
    .command('qos')
    .description('print whether the path to a device keeps within bounds, and then each change')
    .argument('<address>', 'a device like van-9@south, or one of its peers')
    .option('--latency <time>', 'the longest that the way there may take, like 200ms')
    .option('--loss <share>', 'the greatest share of packets lost, like 5%')
    .option('--bandwidth <rate>', 'the least that it must carry, like 256kbit/s or 32kB/s')
    .option('--once', 'end after the first verdict; exit 1 if the bounds are not met')
    .option('--timeout <time>', 'end after this long; with --once, exit 3 if there was no verdict')
    .option('--json', JSON_HELP);
  finish(
    command,
    ['qos van-9@south --latency 200ms --loss 5%', 'qos hub@north --bandwidth 256kbit/s --once'],
    [],
  ).action((address: string, flags: ShellFlags) =>
    perform(flags, async (run) => (await import('./qos.js')).qos(run, address)),
  );
}

function addTupleCommands(space: Command, perform: Perform): void {
  const write = space
    .command('write')
    .description('write a tuple')
    .argument('<address>', 'a shared space like space:north, a device, a peer or a group')
    .argument('<params>', JSON_SOURCES);
  finish(addWriteOptions(write), [
    `space write space:north '{"kind": "job", "n": 3}' --lease 10m`,
    'space take space:north --json | esperanto space write space:south - --records',
  ]).action((to: string, input: string, flags: ShellFlags) =>
    perform(flags, async (run) => (await import('./tuples.js')).write(run, to, input)),
  );

  for (const [verb, effect] of [
    ['read', 'leave it in place'],
    ['take', 'remove it'],
  ] as const) {
    const search = space
      .command(verb)
      .description(`print the oldest matching tuple and ${effect}`)
      .argument('<address>', "a shared space like space:north, or the device's own address or group")
      .option('--timeout <time>', 'wait this long for a match (default: no wait)')
      .option('--json', JSON_HELP);
    finish(addTemplate(search), [
      `space ${verb} space:north`,
      `space ${verb} space:north '{"kind": "job", "n": {"$formal": "double"}}' --timeout 5s`,
      `space ${verb} space:north '{"kind": "job"}' --open --json`,
    ]).action((to: string, input: string | undefined, flags: ShellFlags) =>
      perform(flags, async (run) => (await import('./tuples.js'))[verb](run, to, input)),
    );
  }
}

function addTransferCommands(space: Command, perform: Perform): void {
  const exporting = space
    .command('export')
    .description("copy a shared space's tuples to XML, and leave them in place")
    .argument('<address>', 'a shared space like space:north')
    .option('-o, --out <file>', 'write to this file, which appears only when complete (default: stdout)')
    .option('--json', 'one JSON object a line, in place of XML');
  finish(addTemplate(exporting), [
    'space export space:north --out north.xml',
    `space export space:north '{"kind": "job"}' --open > jobs.xml`,
  ]).action((to: string, input: string | undefined, flags: ShellFlags) =>
    perform(flags, async (run) => (await import('./export.js')).exportSpace(run, to, input)),
  );

  const importing = space
    .command('import')
    .description('check a file of XML tuples, then write them')
    .argument('<file>', 'from "space export", or - for stdin')
    .option('--to <address>', 'write them here (default: to the receiver that each names)')
    .option('--lease <time>', 'give each this lease (default: its timeToExpiration, from now)')
    .option('--dry-run', 'check the file, and connect to nothing')
    .option('--json', JSON_HELP);
  finish(importing, ['space import north.xml', 'space import north.xml --to space:south --lease 7d'], []).action(
    (file: string, flags: ShellFlags) =>
      perform(flags, async (run) => (await import('./import.js')).importTuples(run, file)),
  );
}

function untilOption(): Option {
  return new Option('--until <stage>', 'how far a one-way send must get (default: stored)').choices([
    'stored',
    'consumed',
  ]);
}

function priorityOption(byDefault: string): Option {
  return new Option('--priority <level>', `go ahead of lower ones (default: ${byDefault})`).choices(PRIORITIES);
}

function metadataOption(): Option {
  return repeatedOption('--metadata <key=value>', 'text to send beside the values');
}

function repeatedOption(flags: string, help: string): Option {
  return new Option(flags, `${help}; may be repeated`).argParser(repeated);
}

function addWriteOptions(command: Command): Command {
  return command
    .option('--lease <time>', LEASE_HELP)
    .addOption(untilOption())
    .option('--timeout <time>', WRITE_TIMEOUT_HELP)
    .addOption(priorityOption('normal'))
    .option('--replace <key>', REPLACE_HELP)
    .addOption(metadataOption())
    .option('--records', RECORDS_HELP)
    .option('--json', JSON_HELP);
}

function addTemplate(command: Command): Command {
  return command
    .argument('[template]', `${JSON_SOURCES} (default: any tuple)`)
    .option('--open', 'also match tuples with further parameters')
    .option('--from <device>', 'match only what this device wrote');
}

function finish(command: Command, examples: readonly string[], notes = [VALUES_HELP]): Command {
  const shown = examples.map((example) => `  esperanto ${example}`).join('\n');
  return addConnectionOptions(command).addHelpText(
    'after',
    [`\nExamples:\n${shown}`, ...notes, EXIT_HELP].join('\n\n'),
  );
}
