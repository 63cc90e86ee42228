//! `ralphd web`: who is let in, its JSON routes, and each action of the page in a real browser.

use crate::support::*;

const HOSTILE: &str = "</code></pre><script>window.hacked=1</script><img src=x onerror=window.hacked=1> {{ 7*7 }}";

fn serve(p: &Project) -> (Daemon, String) {
    let server = p.start_with(&["web"]);
    let url = server.first_line();
    (server, url)
}

/// The status and the body of a request to `path`, with the token of `url`.
fn request(p: &Project, url: &str, path: &str, curl_args: &[&str]) -> (u16, Value) {
    let address = url.replace("/?", &format!("{path}?"));
    let output = p.command("curl").args(["-s", "-w", "%{http_code}", &address]).args(curl_args).output().unwrap();
    let (body, status) = output.stdout.split_at(output.stdout.len() - 3);
    (String::from_utf8_lossy(status).parse().unwrap(), serde_json::from_slice(body).unwrap_or_default())
}

fn held(p: &Project, slug: &str) {
    p.config("merge.approval = 'always'");
    p.prd(slug, 1);
    p.once().exits(1);
}

#[test]
fn only_a_request_with_the_token_from_this_machines_own_page_is_served() {
    let p = Project::new();
    held(&p, "a");
    let (_server, url) = serve(&p);
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let approve = |url: &str, header: &str| request(&p, url, "/api/prds/a/approve", &["-d", "", "-H", header]).0;
    assert_eq!(approve(&format!("{url}0"), "Accept: */*"), 401);
    assert_eq!(request(&p, &url.replace("token", "other"), "/", &[]).0, 401);
    for header in [
        "Host: evil.example",
        "Host: localhost.evil.example:80",
        "Origin: http://evil.example",
        "Origin: http://127.0.0.1:1",
        "Origin: null",
    ] {
        assert_eq!(approve(&url, header), 403, "{header}");
    }
    assert_eq!(request(&p, &url, "/api/prds/a/approve", &[]).0, 404, "a GET changes nothing");
    p.assert_state("a", "blocked");
    assert_eq!(approve(&url, "Host: localhost:9"), 200);
    let port = url.split([':', '/']).nth(4).unwrap();
    p.run(&["web", "--port", port]).exits(2).says(&["cannot listen", "--port"]);
}

#[test]
fn the_json_routes_answer_as_documented() {
    let p = Project::new();
    p.agent("account 'Adds it.' 'Untried.'; echo 'At work'; finish_story");
    held(&p, "a b");
    let (_server, url) = serve(&p);
    let get = |path: &str| request(&p, &url, path, &[]);
    assert_eq!(get("/api/status"), (200, p.status()));
    let prd = get("/api/prds/a%20b").1;
    assert_eq!(
        json!([prd["summary"], prd["concerns"][0]]),
        json!(["Adds it.", {"label": "caveat", "text": "Untried."}])
    );
    let file = &get("/api/prds/a%20b/diff").1["files"][0];
    assert_eq!(
        json!([file["path"], file["diff"][1]]),
        json!(["a b-S1.txt", {"sign": "+", "old": null, "new": 1, "text": "a b S1"}])
    );
    assert_eq!(get("/api/prds/a%20b/output").1, json!({"file": "iter-001.txt", "text": "At work\n"}));
    assert_eq!([get("/api/prds/nobody").0, get("/api/prds/..%2F..%2Fetc/output").0], [404, 404]);

    let post = |action: &str, body: &str| request(&p, &url, &format!("/api/prds/a%20b/{action}"), &["-d", body]);
    let (status, refusal) = post("approve", &json!({"head": p.rev("main")}).to_string());
    assert_mentions(&format!("{status} {refusal}"), &["409", "has changed since you saw it"]);
    assert_eq!([post("approve", "{").0, post("reject", "{}").0, post("explode", "{}").0], [400, 409, 404]);
    assert_eq!(post("approve", &json!({"head": prd["head"]}).to_string()).0, 200);
}

fn card(slug: &str, part: &str) -> String {
    format!("article[data-key*='prd-{slug}'] {part}")
}

#[test]
fn every_action_works_in_the_browser() {
    let p = Project::new();
    p.config("merge.approval_paths = ['good-*', 'poor-*']\nlimits.iterations = 1");
    p.agent(
        r#"is asks && first question && { echo 'RALPH_BLOCKED: Red or blue?'; exit; }
        is fails && first failure && exit 1
        is slow && { echo 'Step one'; await next; echo 'Step two'; hang; }
        if is fix; then work; commit; else finish_story; fi"#,
    );
    for slug in ["asks", "fails", "good", "poor", "regret", "slow"] {
        p.prd(slug, 1);
    }
    let daemon = p.start();
    let (_server, url) = serve(&p);
    let mut browser = Browser::open(&p, &url);
    let button = |slug: &str, action: &str| card(slug, &format!("[data-action={action}]"));

    browser.click(&card("slow", ".output summary"));
    browser.shows(&card("slow", "pre"), "Step one");
    browser.click(&card("poor~blocked", ".row.added"));
    browser.write("Not this line.");
    browser.click(&card("poor", ".actions textarea"));
    browser.write("Try again.");
    // The page changes around the user's text, and keeps it.
    p.raise("next");
    browser.shows(&card("slow", "pre"), "Step two");
    browser.click(&button("good", "approve"));
    browser.shows(&card("good~done", ""), "landed on main");
    browser.click(&button("poor", "approve"));
    browser.shows(&button("poor", "approve"), "discard my note?");
    browser.click(&button("poor", "reject"));
    wait_until("an agent has the comments", || p.worked("poor").len() == 2);
    assert_mentions(&p.prompt("poor", 2), &["Try again.", "poor-S1.txt, line 1 (`poor S1`): Not this line."]);

    browser.shows(&card("asks", "blockquote"), "Red or blue?");
    browser.click(&button("asks", "answer"));
    browser.shows("#message", "the answer is empty");
    browser.click(&card("asks", "textarea"));
    browser.write("Blue.");
    browser.click(&button("asks", "answer"));
    browser.click(&button("fails", "retry"));
    for (slug, action) in [("slow", "cancel"), ("regret", "undo")] {
        browser.click(&button(slug, action));
        browser.shows(&button(slug, action), "Really");
        browser.click(&button(slug, action));
    }
    browser.shows(&card("regret", ".badge"), "undone");
    browser.click(&card("regret", ".change summary"));
    browser.shows(&card("regret", ".row.added"), "regret S1");
    for (slug, state) in [("asks", "archived"), ("fails", "archived"), ("slow", "draft"), ("poor", "blocked")] {
        p.await_state(slug, state);
    }
    assert_mentions(&p.prompt("asks", 2), &["Red or blue?", "Blue."]);
    daemon.stop();
}

#[test]
fn hostile_text_stays_text_and_the_page_fits_a_phone_in_the_dark() {
    let p = Project::new();
    p.agent(&format!(
        "account '{HOSTILE}' '{HOSTILE}'; echo '{HOSTILE}' | tee '\"><img src=x>.txt'; printf 'x%.0s' $(seq 400) > long; finish_story"
    ));
    held(&p, "'\"><img src=x>");
    let (_server, url) = serve(&p);
    let mut browser = Browser::open(&p, &url);
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true}),
    );
    browser
        .call("Emulation.setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}));
    browser.click(".output summary");
    browser.shows(".output", HOSTILE);
    browser.shows(".change", HOSTILE);
    let facts = browser.value(&format!(
        "[document.body.innerText.split({}).length - 1, document.querySelectorAll('img, main script').length, window.hacked,
          document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor,
          performance.getEntriesByType('resource').every(it => it.name.startsWith(location.origin))]",
        json!(HOSTILE)
    ));
    assert_eq!(facts, json!([4, 0, null, 360, "rgb(14, 17, 22)", true]));
    browser.click("[data-action=approve]");
    browser.shows("#message", "Approved");
}
