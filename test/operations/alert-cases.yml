# For "promtool test rules", which test/operations/alerts.test.ts runs.
rule_files:
  - ../../monitoring/alerts.yml
tests:
  - name: a restart is no outage, and three minutes are
    interval: 1m
    input_series:
      - series: 'up{job="esperanto",instance="north:7402"}'
        values: '1 0 1 1 0x5'
    alert_rule_test:
      - eval_time: 2m
        alertname: EsperantoMediatorDown
        exp_alerts: []
      - eval_time: 7m
        alertname: EsperantoMediatorDown
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: critical }
            exp_annotations:
              summary: 'north:7402 does not answer.'
  - name: a standby raises no alarm until the active mediator fails too
    interval: 1m
    input_series:
      - series: 'esperanto_info{job="esperanto",instance="a:7402",domain="north"}'
        values: '1x20'
      - series: 'esperanto_info{job="esperanto",instance="b:7402",domain="north"}'
        values: '1x20'
      - series: 'esperanto_ready{job="esperanto",instance="a:7402"}'
        values: '1x9 0x10'
      - series: 'esperanto_ready{job="esperanto",instance="b:7402"}'
        values: '0x20'
    alert_rule_test:
      - eval_time: 9m
        alertname: EsperantoDomainNotServed
        exp_alerts: []
      - eval_time: 13m
        alertname: EsperantoDomainNotServed
        exp_alerts:
          - exp_labels: { domain: north, severity: critical }
            exp_annotations:
              summary: 'No mediator of north is ready. "esperanto status" says why.'
  - name: one failed commit
    interval: 1m
    input_series:
      - series: 'esperanto_store_failures_total{job="esperanto",instance="north:7402"}'
        values: '0x4 1x20'
    alert_rule_test:
      - eval_time: 4m
        alertname: EsperantoStoreFailing
        exp_alerts: []
      - eval_time: 6m
        alertname: EsperantoStoreFailing
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: critical }
            exp_annotations:
              summary: 'The store of north:7402 fails. Its log has the cause.'
      - eval_time: 15m
        alertname: EsperantoStoreFailing
        exp_alerts: []
  - name: commits turn slow
    interval: 1m
    input_series:
      - series: 'esperanto_store_commit_duration_seconds_bucket{job="esperanto",instance="north:7402",le="0.25"}'
        values: '0+100x20 2000x30'
      - series: 'esperanto_store_commit_duration_seconds_bucket{job="esperanto",instance="north:7402",le="1"}'
        values: '0+100x50'
      - series: 'esperanto_store_commit_duration_seconds_bucket{job="esperanto",instance="north:7402",le="+Inf"}'
        values: '0+100x50'
    alert_rule_test:
      - eval_time: 20m
        alertname: EsperantoSlowDisk
        exp_alerts: []
      - eval_time: 35m
        alertname: EsperantoSlowDisk
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: warning }
            exp_annotations:
              summary: 'Commits at north:7402 take over 250 ms.'
  - name: a link flaps, and then stays down
    interval: 1m
    input_series:
      - series: 'esperanto_links_down{job="esperanto",instance="north:7402"}'
        values: '0 1 1 0 2x10'
    alert_rule_test:
      - eval_time: 3m
        alertname: EsperantoLinkDown
        exp_alerts: []
      - eval_time: 10m
        alertname: EsperantoLinkDown
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: warning }
            exp_annotations:
              summary: 'north:7402 cannot reach 2 of the other mediators.'
  - name: a burst passes, and then an overload lasts
    interval: 1m
    input_series:
      - series: 'esperanto_senders_paced{job="esperanto",instance="north:7402"}'
        values: '0 9 9 0 3x10'
    alert_rule_test:
      - eval_time: 6m
        alertname: EsperantoOverloaded
        exp_alerts: []
      - eval_time: 10m
        alertname: EsperantoOverloaded
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: warning }
            exp_annotations:
              summary: 'north:7402 is offered more than it or a link carries, and slows 3 senders down.'
  - name: a large backlog grows, and then drains
    interval: 1m
    input_series:
      - series: 'esperanto_backlog_tuples{job="esperanto",instance="north:7402"}'
        values: '200000+1000x30 230000-1000x30'
    alert_rule_test:
      - eval_time: 25m
        alertname: EsperantoBacklogGrowing
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: warning }
            exp_annotations:
              summary: 'The backlog at north:7402 is large and growing.'
      - eval_time: 55m
        alertname: EsperantoBacklogGrowing
        exp_alerts: []
  - name: a single dead letter is named by its cause, and a restart is not taken for one
    interval: 1m
    input_series:
      - series: 'esperanto_dead_letters_total{job="esperanto",instance="north:7402",cause="handler_threw"}'
        values: '0x4 1x24 0x20'
      - series: 'esperanto_dead_letters_total{job="esperanto",instance="north:7402",cause="expired"}'
        values: '0x50'
    alert_rule_test:
      - eval_time: 4m
        alertname: EsperantoDeadLetters
        exp_alerts: []
      - eval_time: 6m
        alertname: EsperantoDeadLetters
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: warning, cause: handler_threw }
            exp_annotations:
              summary: 'Calls have died at north:7402. Run: esperanto dead list --cause handler_threw'
      - eval_time: 35m
        alertname: EsperantoDeadLetters
        exp_alerts: []
  - name: letters that nobody looks at
    interval: 1m
    input_series:
      - series: 'esperanto_dead_letters_held{job="esperanto",instance="north:7402"}'
        values: '3x1500 0x10'
    alert_rule_test:
      - eval_time: 23h
        alertname: EsperantoDeadLettersUnattended
        exp_alerts: []
      - eval_time: 1441m
        alertname: EsperantoDeadLettersUnattended
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: warning }
            exp_annotations:
              summary: 'north:7402 has held dead letters for a day. Retry or purge them before they are dropped.'
      - eval_time: 1505m
        alertname: EsperantoDeadLettersUnattended
        exp_alerts: []
  - name: letters are pushed out
    interval: 1m
    input_series:
      - series: 'esperanto_dead_letters_dropped_total{job="esperanto",instance="north:7402"}'
        values: '0x4 7x10'
    alert_rule_test:
      - eval_time: 4m
        alertname: EsperantoDeadLettersDropped
        exp_alerts: []
      - eval_time: 6m
        alertname: EsperantoDeadLettersDropped
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: critical }
            exp_annotations:
              summary: 'north:7402 has discarded dead letters for good. Its log names the limit.'
  - name: events are dropped
    interval: 1m
    input_series:
      - series: 'esperanto_events_dropped_total{job="esperanto",instance="north:7402"}'
        values: '0x4 7x10'
    alert_rule_test:
      - eval_time: 4m
        alertname: EsperantoEventsDropped
        exp_alerts: []
      - eval_time: 6m
        alertname: EsperantoEventsDropped
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: warning }
            exp_annotations:
              summary: 'north:7402 has dropped events that a subscriber had no room for.'
  - name: a service may restart, but not stay away from its calls
    interval: 1m
    input_series:
      - series: 'esperanto_services_unserved{job="esperanto",instance="north:7402"}'
        values: '0 1 0 0 1x5'
    alert_rule_test:
      - eval_time: 2m
        alertname: EsperantoServiceUnserved
        exp_alerts: []
      - eval_time: 7m
        alertname: EsperantoServiceUnserved
        exp_alerts:
          - exp_labels: { job: esperanto, instance: 'north:7402', severity: critical }
            exp_annotations:
              summary: 'Calls wait at north:7402 for a service with no member. "esperanto status" names it.'
