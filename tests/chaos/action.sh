#!/bin/sh
# The action: `action.sh TOKEN SECONDS`, or `hold` for as long as the harness wants. It notes its run in the ledger.
records=$CLAWMINI_WORKSPACE/records
echo "action-began $1 ${CLAW_RUN%%/*}" >>"$records/ledger"
(setsid sleep 100000 &)
if [ "$2" = hold ]; then
    while [ ! -e "$records/$1.go" ]; do sleep 0.1; done
else
    sleep "$2"
fi
echo "action-ended $1" >>"$records/ledger"
