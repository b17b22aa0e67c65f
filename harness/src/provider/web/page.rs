//! A page with the package loaded: one command at a time, and a failure if the page goes away.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use tungstenite::Message;

use super::Api;
use super::browser::Browser;
use super::locate::Files;
use super::protocol::{self, Command, Tensors, Versions};
use super::server::{Server, Socket};
use crate::model::onnx::Tensor;
use crate::terms::{Failure, FailureKind};

const POLL: Duration = Duration::from_millis(100);

pub struct Page {
    /// The runtime fixes this when it loads.
    threads: Option<usize>,
    /// A page that failed has none.
    socket: Option<Socket>,
    package: Vec<(String, PathBuf)>,
    browser: Browser,
    server: Server,
}

impl Page {
    pub fn load(api: Api, files: &Files, threads: Option<usize>, scratch: &Path) -> Result<(Self, Versions)> {
        let named =
            |file: &PathBuf| (file.file_name().unwrap_or_default().to_string_lossy().into_owned(), file.clone());
        let package = vec![named(&files.bundle), named(&files.loader), named(&files.wasm)];
        let server = Server::start()?;
        let browser = Browser::open(&files.browser, api, &server.url, scratch)?;
        let mut page = Self { threads, socket: None, package, browser, server };
        page.offer([]);
        page.wait_for_socket()?;
        let versions = page.ask(&Command::Load { api, bundle: &named(&files.bundle).0, threads })?;
        Ok((page, versions))
    }

    /// An exception can leave the runtime in any state, so no later trial runs in the page that had one.
    pub fn serves(&self, threads: Option<usize>) -> bool {
        self.socket.is_some() && self.threads == threads
    }

    /// Serves the package and these files of a model, and no longer those of the last one.
    pub fn offer(&self, model: impl IntoIterator<Item = (String, PathBuf)>) {
        self.server.offer(self.package.iter().cloned().chain(model));
    }

    pub fn has_loaded(&self, file: &Path) -> bool {
        self.server.has_sent(file)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, command: &Command) -> Result<T> {
        Ok(self.exchange(command, &[])?.0)
    }

    /// A hang is left to the supervisor, which ends the worker and with it the browser.
    pub fn exchange<T: DeserializeOwned>(
        &mut self,
        command: &Command,
        tensors: &[(&str, &Tensor)],
    ) -> Result<(T, Tensors)> {
        let message = protocol::encode(command, tensors)?;
        let mut socket = self.socket.take().context("the page has already failed")?;
        let Ok(Message::Binary(answer)) = socket.send(Message::binary(message)).and_then(|()| socket.read()) else {
            bail!(self.crash())
        };
        let (reply, tensors) = protocol::decode(&answer[..]).context("the page's reply is garbled")?;
        reply.log.iter().for_each(|line| eprintln!("{}", console::strip_ansi_codes(line)));
        match reply.failure {
            // An ordinary error, so that it gains the context of the step that met it.
            Some(Failure { kind: FailureKind::Error, message }) => bail!("{}", console::strip_ansi_codes(&message)),
            Some(failure) => bail!(failure),
            None => self.socket = Some(socket),
        }
        Ok((serde_json::from_value(reply.value).context("the page answered out of turn")?, tensors))
    }

    fn wait_for_socket(&mut self) -> Result<()> {
        while self.socket.is_none() {
            ensure!(self.browser.cause_of_death().is_none(), self.crash());
            self.socket = self.server.sockets.recv_timeout(POLL).ok();
        }
        Ok(())
    }

    fn crash(&mut self) -> Failure {
        // A dying browser drops its connections a moment before it has an exit status.
        std::thread::sleep(POLL);
        let message = self.browser.cause_of_death().unwrap_or("the browser's tab crashed".into());
        Failure::new(FailureKind::Crash, message)
    }
}
