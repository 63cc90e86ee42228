# shellcheck shell=sh disable=SC2016 # the variables are jq's
# An agent that speaks ACP. The test defines `turn`, which runs when the prompt has arrived in $prompt.

send() { jq -nc "$@"; }
answer() { send --argjson id "$id" --argjson result "$1" '{jsonrpc: "2.0", $id, $result}'; }
# fail <code> <message>
fail() { send --argjson id "$id" --argjson code "$1" --arg message "$2" '{jsonrpc: "2.0", $id, error: {$code, $message}}'; }
update() { send --argjson update "$1" '{jsonrpc: "2.0", method: "session/update", params: {sessionId: "s", $update}}'; }
say() { update "$(send --arg text "$1" '{sessionUpdate: "agent_message_chunk", content: {type: "text", $text}}')"; }
tool_call() { update "$(send --arg command "$1" '{sessionUpdate: "tool_call", toolCallId: "t", title: "Run", kind: "execute", rawInput: {$command}}')"; }
end_turn() { answer '{"stopReason": "end_turn", "usage": {"totalTokens": 1050, "inputTokens": 1000, "outputTokens": 50}}'; }
# ask <method> <params> leaves the client's answer in $reply.
ask() {
    send --arg method "$1" --argjson params "$2" '{jsonrpc: "2.0", id: "q", $method, params: ($params + {sessionId: "s"})}'
    IFS= read -r reply
}
field() { printf '%s\n' "$line" | jq "$@"; }
settings() {
    send --arg model "$model" '{sessionId: "s", configOptions: [{id: "m", name: "Model", category: "model", type: "select",
        currentValue: $model, options: [{value: "small", name: "Small"}, {value: "large", name: "Large"}]}]}'
}

# shellcheck disable=SC2034 # `turn` reads these variables
serve() {
    model=small reply=
    echo 'A banner, which is no message'
    while IFS= read -r line; do
        id=$(field -c .id)
        case $(field -r .method) in
        initialize) offered=$(field -c .params.clientCapabilities) && answer '{"protocolVersion": 1}' ;;
        session/new) [ "$(field -r .params.cwd)" = "$PWD" ] && answer "$(settings)" ;;
        session/set_config_option) model=$(field -r .params.value) && answer "$(settings)" ;;
        session/prompt) prompt=$(field -r '.params.prompt[0].text') && turn ;;
        esac
    done
}
