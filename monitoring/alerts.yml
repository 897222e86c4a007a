# Prometheus alert rules for Esperanto Broker's mediators. Name this file under rule_files, and call the scrape job
# "esperanto". docs/operations/monitoring.md explains each metric.
groups:
  - name: esperanto-mediators
    rules:
      - alert: EsperantoMediatorDown
        expr: up{job="esperanto"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.instance }} does not answer.'
      # By domain, since a standby is never ready.
      - alert: EsperantoDomainNotServed
        expr: max by (domain) (esperanto_ready * on (job, instance) group_left (domain) esperanto_info) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'No mediator of {{ $labels.domain }} is ready. "esperanto status" says why.'
      - alert: EsperantoStoreFailing
        expr: increase(esperanto_store_failures_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: 'The store of {{ $labels.instance }} fails. Its log has the cause.'
      - alert: EsperantoSlowDisk
        expr: histogram_quantile(0.99, rate(esperanto_store_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Commits at {{ $labels.instance }} take over 250 ms.'
      - alert: EsperantoLinkDown
        expr: esperanto_links_down > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} cannot reach {{ $value }} of the other mediators.'
      - alert: EsperantoBacklogGrowing
        expr: esperanto_backlog_tuples > 100000 and deriv(esperanto_backlog_tuples[15m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'The backlog at {{ $labels.instance }} is large and growing.'
      - alert: EsperantoOverloaded
        expr: esperanto_senders_paced > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} is offered more than it or a link carries, and slows {{ $value }} senders down.'
      - alert: EsperantoServiceUnserved
        expr: esperanto_services_unserved > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Calls wait at {{ $labels.instance }} for a service with no member. "esperanto status" names it.'

  - name: esperanto-losses
    rules:
      - alert: EsperantoDeadLetters
        expr: increase(esperanto_dead_letters_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: 'Calls have died at {{ $labels.instance }}. Run: esperanto dead list --cause {{ $labels.cause }}'
      - alert: EsperantoDeadLettersUnattended
        expr: esperanto_dead_letters_held > 0
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has held dead letters for a day. Retry or purge them before they are dropped.'
      - alert: EsperantoDeadLettersDropped
        expr: increase(esperanto_dead_letters_dropped_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.instance }} has discarded dead letters for good. Its log names the limit.'
      - alert: EsperantoEventsDropped
        expr: increase(esperanto_events_dropped_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has dropped events that a subscriber had no room for.'
