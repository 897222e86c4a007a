// Goes as far as STEP and exits. Usage: node start-up-device.js nothing|import|connect ID MEDIATOR
const [step, id, mediator] = process.argv.slice(2);
if (step !== 'nothing') {
  const { connect } = await import('esperanto-broker');
  if (step === 'connect') await connect({ id, mediators: [mediator] });
}
process.exit();
