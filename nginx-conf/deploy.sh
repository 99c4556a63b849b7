#!/bin/sh -e
# Restarts the application of deploy.conf. New requests wait in nginx meanwhile.
#
# The pause answers once no request is under way. If that takes over 10 s, the script stops without
# a restart, and the pause ends by itself after 30 s. The arguments "wait" and "for" set these times.

curl -fsS -X POST --unix-socket /run/nginx-control/retry.sock 'http://nginx/pause?upstream=app'
systemctl restart app
curl -fsS -X POST --unix-socket /run/nginx-control/retry.sock 'http://nginx/resume?upstream=app'
