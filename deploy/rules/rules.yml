# The rules for docker-compose.yml and deploy/local/stack. Changes take effect without a restart.
# Every detector but liveness works with none.
defaults:
  cooldown: 30m

# checks:
#   - agent: clerk
#     capability: invoice
#     heartbeat: {every: 15m}
#     streak: {failures: 3}
