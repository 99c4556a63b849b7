#!/bin/sh -e
# Restarts the servers of deploy.conf one at a time. The others take the traffic, so nothing waits.
#
# The restart must return only when the server is ready, as it does for a unit with Type=notify.

control() {
    curl -fsS -X POST --unix-socket /run/nginx-control/retry.sock "http://nginx/$1"
}

for server in 127.0.0.1:8081 127.0.0.1:8082; do
    control "pause?upstream=app&server=$server&for=5m"
    systemctl restart "app@${server#*:}"
    control "resume?upstream=app&server=$server"
done
