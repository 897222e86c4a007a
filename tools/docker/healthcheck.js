// The image's health check: exits with 0 if the mediator beside it is well. The image has no curl.
// A standby or a draining mediator is not ready, but is doing its job, and a restart would undo a drain.
const HEALTHY = ['ready', 'standby', 'draining'];
const admin = (process.env.ESPERANTO_ADMIN?.trim() || '127.0.0.1:7402').replace(/^(0\.0\.0\.0|\[::\]):/, '127.0.0.1:');

try {
  const response = await fetch(`http://${admin}/readyz`);
  const answer = await response.json();
  console.log(JSON.stringify(answer));
  process.exitCode = HEALTHY.includes(answer.status) ? 0 : 1;
} catch (error) {
  console.log(`Cannot reach ${admin}: ${error.cause?.message ?? error.message}`);
  process.exitCode = 1;
}
