// The image's health check: exits with 0 if the mediator beside it is ready. The image has no curl.
const admin = (process.env.ESPERANTO_ADMIN?.trim() || '127.0.0.1:7402').replace(/^(0\.0\.0\.0|\[::\]):/, '127.0.0.1:');

try {
  const response = await fetch(`http://${admin}/readyz`);
  console.log((await response.text()).trim());
  process.exitCode = response.ok ? 0 : 1;
} catch (error) {
  console.log(`Cannot reach ${admin}: ${error.cause?.message ?? error.message}`);
  process.exitCode = 1;
}
