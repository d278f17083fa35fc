route:
  receiver: engineers
  group_by: [kind]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # A cut cable silences many channels at once: one notification names them all.
    - matchers: ['kind="instrument"']
      group_by: [alertname]
    - matchers: ['alertname="AcuteEvent"']
      receiver: scientists
      group_by: [id]
      group_wait: 5s
    - matchers: ['kind="ocean"', 'site!=""']
      receiver: scientists
      group_by: [id]
      # Long enough for an instrument fault from the same data to arrive first.
      group_wait: 2m
      repeat_interval: 4d
    # Alerts that were open at the upgrade from 0.1.0 stay in their groups, and so are not sent again.
    - matchers: ['kind="ocean"']
      receiver: scientists
      group_by: [channel]
      group_wait: 2m
      repeat_interval: 4d

inhibit_rules:
  # Data that is only late is still right.
  - source_matchers: ['kind="instrument"', 'alertname!="ChannelLate"']
    target_matchers: ['kind="ocean"']
    equal: [channel]
  # A silent channel has no minutes to judge or to learn from.
  - source_matchers: ['alertname=~"ChannelSilent|ChannelOutOfStep"']
    target_matchers: ['alertname="BaselineNotLearning"']
    equal: [channel]

# Nobody is notified until a receiver is given a way to reach them, such as:
#     webhook_configs:
#       - url: https://chat.example.org/hooks/hydrowatch
#         send_resolved: true
receivers:
  - name: engineers
  - name: scientists
