//! Opens a folder's page in the real browser, and reads what it logs.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Serves `folder` on loopback, opens `address` in it, and returns the first line of its console that starts with one of `starts`.
pub fn console_line(folder: &Path, address: &str, starts: &'static [&str]) -> String {
    let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
    let (url, root, serving) =
        (format!("http://{}/{address}", server.server_addr()), folder.to_owned(), server.clone());
    std::thread::spawn(move || serving.incoming_requests().for_each(|request| serve(&root, request)));

    let profile = tempfile::tempdir().unwrap();
    let mut command = Command::new(std::env::var("EPDIFF_BROWSER").unwrap_or("chromium".into()));
    command.args(["--headless", "--no-first-run", "--disable-background-networking", "--disable-component-update"]);
    command.args([
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--enable-logging=stderr",
    ]);
    command.args(["--enable-unsafe-webgpu", "--enable-unsafe-swiftshader", "--use-webgpu-adapter=swiftshader"]);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0)
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    command.arg(format!("--user-data-dir={}", profile.path().display())).arg(url);
    let mut browser = command.stderr(Stdio::piped()).spawn().unwrap();

    let (log, (sender, found)) = (BufReader::new(browser.stderr.take().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        let logged = log
            .lines()
            .map_while(Result::ok)
            .filter_map(|line| Some(line.split_once("] \"")?.1.rsplit_once("\", source")?.0.to_owned()));
        logged
            .inspect(|line| eprintln!("{line}"))
            .find(|line| starts.iter().any(|start| line.starts_with(start)))
            .map(|line| sender.send(line))
    });
    let line = found.recv_timeout(Duration::from_secs(120));
    #[cfg(unix)]
    rustix::process::kill_process_group(rustix::process::Pid::from_child(&browser), rustix::process::Signal::KILL)
        .unwrap();
    let _ = (browser.kill(), browser.wait(), server.unblock());
    line.expect("the page logged nothing of the kind")
}

fn serve(root: &Path, request: tiny_http::Request) {
    let path = root.join(&request.url().split('?').next().unwrap()[1..]);
    let kind = match path.extension().and_then(|extension| extension.to_str()) {
        Some("html") => "text/html",
        Some("mjs") => "text/javascript",
        _ => "application/wasm",
    };
    let header = tiny_http::Header::from_bytes("Content-Type", kind).unwrap();
    let _ = match std::fs::read(path) {
        Ok(content) => request.respond(tiny_http::Response::from_data(content).with_header(header)),
        Err(_) => request.respond(tiny_http::Response::empty(404)),
    };
}
