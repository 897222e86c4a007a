<?xml version="1.0" encoding="UTF-8"?>
<order xmlns="urn:example:shop" id="7">
  <customer country="DE">Müller &amp; Söhne</customer>
  <item><sku>bolt</sku><qty>2</qty></item>
  <item><sku>nut</sku><qty>500</qty></item>
  <total>120.50</total>
</order>
