//! `report`, as text and as a page in a real browser.

use std::fs;

use crate::support::*;

const HOSTILE: &str = "</title></pre><script>alert(1)</script><img src=x onerror=alert(1)> {{ 7*7 }} &amp;";
const SLUG: &str = "\"><img src=x>'";

/// One PRD lands for $0.50, and one with hostile text everywhere fails three times for $0.75.
fn one_landed_and_one_failed() -> Project {
    let p = Project::new();
    p.claude("finish_story; result 0.25");
    p.check("fast", &format!("! ls | grep -q img || {{ echo '{HOSTILE}'; exit 1; }}"));
    p.prd("good", 2);
    p.prd_with(SLUG, 1, |prd| {
        prd["description"] = json!(HOSTILE);
        prd["userStories"][0]["title"] = json!(format!("\" onmouseover=\"alert(1) {HOSTILE}"));
    });
    p.once().exits(1);
    p
}

#[test]
fn the_report_adds_up_time_and_cost_within_its_period() {
    let p = one_landed_and_one_failed();
    let text = p.run(&["report"]).exits(0).says(&["1 done · 1 failed · 5 agent runs · $1.25", "ralphd retry"]).stdout;
    let line_with = |word: &str| text.lines().find(|line| line.contains(word)).unwrap_or_else(|| panic!("{text}"));
    assert_mentions(line_with("✓ done"), &["good", "2/2", "$0.50", "landed on main"]);
    assert_mentions(line_with("✗ failed"), &[SLUG, "0/1", "$0.75"]);
    assert_mentions(line_with("scripted"), &["5 runs", "$1.25", "5.0k tokens in, 250 out"]);

    let since = jiff::Timestamp::now().to_string();
    p.agent("finish_story");
    p.prd("free", 1);
    p.once().exits(0);
    let later = p.run(&["report", "--since", &since]).exits(0).says(&["free", "cost unknown", "Needs you"]).stdout;
    assert!(!later.contains("good") && !later.contains('$'), "{later}");
    for bad in ["yesterday", "12", "2999-01-01"] {
        p.run(&["report", "--since", bad]).exits(2).says(&["--since", bad]);
    }
    p.run(&["report", "--html", "no/such/folder.html"]).exits(2).says(&["cannot write no/such/folder.html"]);
}

/// The report may not run scripts, so this page loads it in a frame and measures it.
const PROBE: &str = "<iframe src=report.html width=1000></iframe><script>onload = () => {
    const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
    const style = frames[0].getComputedStyle(page.body), shade = colour => Number(colour.match(/\\d+/)[0]);
    const inLane = block => {
        const [own, lane] = [block, block.parentNode].map(element => element.getBoundingClientRect());
        return own.width > 0 && own.left > lane.left - 1 && own.right < lane.right + 2;
    };
    document.body.textContent = 'FACTS' + JSON.stringify({
        text: page.body.textContent, paper: shade(style.backgroundColor), ink: shade(style.color),
        foreign: all('script, img, link, [src], [href], [onmouseover]').length,
        lanes: all('.lane').length, agents: all('.lane .agent').filter(inLane).map(block => block.title),
        overflows: page.documentElement.scrollWidth > 1000,
    }).replace(/[<>&]/g, sign => '\\\\u00' + sign.charCodeAt(0).toString(16)) + 'FACTS';
}</script>";

fn in_browser(p: &Project, dark: bool) -> Value {
    let probe = p.root.join("probe.html");
    fs::write(&probe, PROBE).unwrap();
    let mut chromium = p.command("chromium");
    chromium.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]);
    chromium.args(["--allow-file-access-from-files", "--dump-dom"]);
    if dark {
        chromium.arg("--force-dark-mode");
    }
    let dom = p.spawn(chromium.arg(format!("file://{}", probe.display()))).wait().exits(0).stdout;
    serde_json::from_str(dom.split("FACTS").nth(1).unwrap_or_default()).unwrap_or_else(|_| panic!("{dom}"))
}

#[test]
fn the_page_keeps_hostile_text_as_text_in_light_and_dark() {
    let p = one_landed_and_one_failed();
    p.run(&["report", "--html", "../report.html"]).exits(0);
    for dark in [false, true] {
        let page = in_browser(&p, dark);
        let text = page["text"].as_str().unwrap();
        assert_eq!(text.matches(HOSTILE).count(), 3, "the description, the title and the check's output:\n{text}");
        assert_mentions(text, &[SLUG, "$1.25", "landed on main"]);
        assert_eq!(json!([page["foreign"], page["lanes"], page["overflows"]]), json!([0, 2, false]));
        let agents = page["agents"].as_array().unwrap();
        assert_eq!(
            (agents.len(), agents.iter().filter(|hint| hint.as_str().unwrap().contains(HOSTILE)).count()),
            (5, 3)
        );
        let contrast = page["paper"].as_i64().unwrap() - page["ink"].as_i64().unwrap();
        assert!(if dark { contrast < -150 } else { contrast > 150 }, "dark: {dark}, contrast: {contrast}");
    }
}
