display_name: Carrier Relay Extension
type: carrier_relay
github_project: otelcarrier/carrier

status:
  class: extension
  disable_codecov_badge: true
  stability:
    alpha: [extension]

tests:
  config:
    protocols:
      grpc:
