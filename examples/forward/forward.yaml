routes:
  # Freezers that still speak MQTT. A reading becomes an event, with the topic's second level as its unit.
  readings:
    fromMqtt:
      broker: mqtt://127.0.0.1:1883
      topic: freezers/{unit}/reading
      eventLease: 1d

  # Any device can set one, by publishing { unit, target }.
  orders:
    filter: exists(unit) && exists(target)
    toMqtt:
      broker: mqtt://127.0.0.1:1883
      topic: freezers/{unit}/set
      payload: '{target}'

  history:
    filter: exists(temp)
    webhook:
      url: http://127.0.0.1:8080/freezers/{unit}
      secret: { file: webhook.secret }
      type: freezer.reading

  thawing:
    filter: temp > -12
    email:
      server: smtp://127.0.0.1:2525
      from: Cold store <broker@localhost>
      to: duty@localhost
      subject: '{unit} is at {temp} degrees'
