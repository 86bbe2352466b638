# The agent. It notes in the ledger what it does. A user's message is `TOKEN DEED SECONDS`.
note() { echo "$*" >>records/ledger; }
worker=${CLAW_RUN%%/*}
case $CLAW_MESSAGE_SOURCE in
user) read -r token deed seconds ;;
job) token=$CLAW_JOB_ID deed=stay-silent ;;
request) token=outcome-$CLAW_REQUEST_ID deed=stay-silent ;;
*) exit 0 ;;
esac
request() { clawmini-lite request "$@" -- "$token" "$seconds" 2>&1; }

note turn-began "$token" "$worker"
case $deed in
say) sleep "$seconds" ;;
stray)
    (setsid sleep 100000 &)
    sleep "$seconds"
    ;;
hold) while [ ! -e "records/$token.go" ]; do sleep 0.1; done ;;
ask) request act | sed -n 's/^Request ID: \([A-Z0-9]*\).*/\1/p' | while read -r id; do note filed "$token" "$id"; done ;;
ask-and-wait) request act --wait >/dev/null ;;
unasked) request free >/dev/null ;;
esac
note turn-ended "$token" "$worker"
[ "$deed" = stay-silent ] && echo NO_REPLY_NECESSARY || echo "reply to $token."
