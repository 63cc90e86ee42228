use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use super::{Project, Value, json, wait_until};

/// A headless Chromium with one tab, driven through its DevTools protocol on a pipe.
pub struct Browser {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
}

impl Browser {
    pub fn open(p: &Project, url: &str) -> Self {
        let start = "exec chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
                     --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null 2>&1";
        let mut process =
            p.command("sh").args(["-c", start]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()));
        let mut browser = Self { process, input, output, session: Value::Null, calls: 0 };
        let tab = browser.call("Target.createTarget", json!({ "url": url }));
        browser.session = browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}))
            ["sessionId"]
            .take();
        browser.until("document.readyState == 'complete' && !!document.querySelector('main')");
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        write!(self.input, "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            assert!(self.output.read_until(0, &mut bytes).unwrap() > 0, "Chromium has ended");
            let mut message: Value = serde_json::from_slice(&bytes[..bytes.len() - 1]).unwrap();
            if message["id"] == self.calls {
                return message["result"].take();
            }
        }
    }

    /// The value of a JavaScript expression, or null if it throws.
    pub fn value(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"]
            .take()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        wait_until(condition, || self.value(condition) == true);
    }

    #[track_caller]
    pub fn shows(&mut self, selector: &str, text: &str) {
        self.until(&format!("document.querySelector({}).innerText.includes({})", json!(selector), json!(text)));
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.until(&format!(
            "(element => (element.focus(), element.click(), true))(document.querySelector({}))",
            json!(selector)
        ));
    }

    /// Types into the field that has the focus.
    pub fn write(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
