<?xml version="1.0" encoding="UTF-8"?>
<tuples version="1">
  <tuple>
    <sender>hub@north</sender>
    <receiver>space:north</receiver>
    <parameters>
      <parameter><name>kind</name><type>string</type><value encoding="base64">R3LDtsOfZSDigqwA</value></parameter>
      <parameter><name>n</name><type>long</type><value>3</value></parameter>
      <parameter><name>price</name><type>fixed</type><value>12.50</value></parameter>
      <parameter><name>at</name><type>struct</type><value>
        <parameter><name>x</name><type>double</type><value>1.5</value></parameter>
        <parameter><name>tags</name><type>sequence</type><value>
          <item><type>string</type><value>&#32;a</value></item>
          <item><type>null</type><value/></item>
        </value></parameter>
      </value></parameter>
      <parameter><name>stock</name><type>map</type><value>
        <entry><key><type>enum</type><value>RED</value></key><item><type>sequence&lt;octet&gt;</type><value>AAE=</value></item></entry>
      </value></parameter>
    </parameters>
    <timeToExpiration>1727999148</timeToExpiration>
  </tuple>
  <tuple>
    <sender>hub@north</sender>
    <receiver>space:north</receiver>
    <parameters/>
    <timeToExpiration>599598</timeToExpiration>
  </tuple>
</tuples>
