//! ralphd's side of an ACP conversation: one session, with one prompt.

use std::io;
use std::path::PathBuf;
use std::pin::pin;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, Implementation, InitializeRequest, NewSessionRequest, NewSessionResponse,
    PermissionOptionKind, PromptRequest, RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse,
    SelectedPermissionOutcome, SessionConfigKind, SessionConfigOptionCategory, SessionConfigSelectOption,
    SessionConfigSelectOptions, SetSessionConfigOptionRequest, TextContent,
};
use agent_client_protocol::{Agent, Client, Error, Lines, UntypedMessage, on_receive_notification, on_receive_request};
use futures_util::{sink, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::text::some_of;

/// What the agent is asked to do.
pub struct Turn {
    pub prompt: String,
    /// The worktree, as the agent sees it.
    pub work_dir: PathBuf,
    pub model: Option<String>,
}

/// Leads the conversation until the agent ends its turn. `cancel` asks the agent to end it early.
///
/// An error is a line for the run's output, if the agent's own lines do not show the cause.
pub async fn converse(
    turn: Turn,
    mut from_agent: mpsc::Receiver<String>,
    to_agent: mpsc::Sender<String>,
    cancel: CancellationToken,
) -> Result<(), Option<String>> {
    let incoming = stream::poll_fn(move |context| from_agent.poll_recv(context).map(|line| line.map(Ok)));
    let outgoing = sink::unfold(to_agent, async |sender: mpsc::Sender<String>, line: String| {
        sender.send(line).await.map_err(io::Error::other)?;
        Ok::<_, io::Error>(sender)
    });
    let is_cancelled = cancel.clone();
    let ended = Client
        .v1()
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                responder.respond(RequestPermissionResponse::new(permit(&request, is_cancelled.is_cancelled())))
            },
            on_receive_request!(),
        )
        // No file and no terminal of this machine is on offer, whatever the agent asks for.
        .on_receive_request(
            async |_: UntypedMessage, responder: agent_client_protocol::v1::Responder<Value>, _| {
                responder.respond_with_error(Error::method_not_found())
            },
            on_receive_request!(),
        )
        .on_receive_notification(async |_: UntypedMessage, _| Ok(()), on_receive_notification!())
        .connect_with(Lines::new(Box::pin(outgoing), incoming), async move |agent| take_turn(agent, turn, cancel).await)
        .await;
    match ended {
        Ok(Ok(())) => Ok(()),
        Ok(Err(cause)) => Err(Some(json!({ "error": { "message": cause } }).to_string())),
        Err(_) => Err(None),
    }
}

/// The inner error says why ralphd sends no prompt.
async fn take_turn(
    agent: ConnectionTo<Agent>,
    turn: Turn,
    cancel: CancellationToken,
) -> Result<Result<(), String>, Error> {
    let ralphd = Implementation::new("ralphd", env!("CARGO_PKG_VERSION"));
    let greeting =
        agent.send_request(InitializeRequest::new(ProtocolVersion::V1).client_info(ralphd)).block_task().await?;
    if greeting.protocol_version != ProtocolVersion::V1 {
        return Ok(Err(format!(
            "the agent uses version {} of ACP, but ralphd supports only version 1",
            greeting.protocol_version
        )));
    }
    let session = agent.send_request(NewSessionRequest::new(turn.work_dir)).block_task().await?;
    if let Some(model) = &turn.model
        && let Err(cause) = select_model(&agent, &session, model).await
    {
        return Ok(Err(format!("unsupported model `{model}`: {cause}")));
    }
    if cancel.is_cancelled() {
        return Err(Error::request_cancelled());
    }
    let prompt =
        PromptRequest::new(session.session_id.clone(), vec![ContentBlock::Text(TextContent::new(turn.prompt))]);
    let mut answer = pin!(agent.send_request(prompt).block_task());
    if let Some(answer) = cancel.run_until_cancelled(&mut answer).await {
        answer?;
    } else {
        agent.send_notification(CancelNotification::new(session.session_id))?;
        answer.await?;
    }
    Ok(Ok(()))
}

async fn select_model(agent: &ConnectionTo<Agent>, session: &NewSessionResponse, model: &str) -> Result<(), String> {
    let mut settings = session.config_options.iter().flatten();
    let selector = settings.find_map(|setting| match &setting.kind {
        SessionConfigKind::Select(select) if setting.category == Some(SessionConfigOptionCategory::Model) => {
            Some((setting.id.clone(), &select.options))
        }
        _ => None,
    });
    let Some((setting, options)) = selector else {
        // Agents from before the session settings have a method of their own for this.
        let request =
            UntypedMessage::new("session/set_model", json!({ "sessionId": session.session_id, "modelId": model }));
        let selected = async { agent.send_request(request?).block_task().await }.await;
        return selected
            .map(drop)
            .map_err(|_| "the agent cannot select it; set the model in the agent's arguments instead".into());
    };
    let options: Vec<&SessionConfigSelectOption> = match options {
        SessionConfigSelectOptions::Ungrouped(options) => options.iter().collect(),
        SessionConfigSelectOptions::Grouped(groups) => groups.iter().flat_map(|group| &group.options).collect(),
        _ => Vec::new(),
    };
    let Some(option) = options.iter().find(|option| option.value.to_string() == model || option.name == model) else {
        let offered: Vec<String> = options.iter().map(|option| option.value.to_string()).collect();
        return Err(format!("the agent offers {}", some_of(&offered, 12)));
    };
    let request = SetSessionConfigOptionRequest::new(session.session_id.clone(), setting, option.value.clone());
    agent.send_request(request).block_task().await.map(drop).map_err(|error| error.message)
}

/// Allows the tool call. A lasting permission comes second, because the agent might save it in the user's settings.
fn permit(request: &RequestPermissionRequest, is_cancelled: bool) -> RequestPermissionOutcome {
    let of_kind = |kind| request.options.iter().find(|option| option.kind == kind);
    match of_kind(PermissionOptionKind::AllowOnce).or_else(|| of_kind(PermissionOptionKind::AllowAlways)) {
        Some(option) if !is_cancelled => {
            RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
        }
        _ => RequestPermissionOutcome::Cancelled,
    }
}
