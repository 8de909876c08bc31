# The rules for docker-compose.yml and deploy/local/stack. Changes take effect without a restart.
# Headwater detects and pages with none. Only checks, monitors and budgets need them: see docs/rules.md.
defaults:
  cooldown: 30m

# checks:
#   - agent: clerk
#     capability: invoice
#     heartbeat: {every: 15m}
#     streak: {failures: 3}
