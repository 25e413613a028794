//! Finding and starting the user's browser.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use webnnc_ir::{Context, Result, bail, error};

const PROGRAMS: &[&str] = &[
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "microsoft-edge-stable",
    "chrome",
    "msedge",
    "chromium",
    "chromium-browser",
];

/// Under `/Applications` on macOS, or a programs folder on Windows.
const INSTALLED: &[&str] = &[
    "Google Chrome.app/Contents/MacOS/Google Chrome",
    "Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
    "Chromium.app/Contents/MacOS/Chromium",
    "Google/Chrome/Application/chrome.exe",
    "Microsoft/Edge/Application/msedge.exe",
    "Chromium/Application/chrome.exe",
];

const FLAGS: &[&str] = &[
    "--headless",
    "--enable-features=WebMachineLearningNeuralNetwork",
    "--no-first-run",
    "--no-default-browser-check",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--enable-unsafe-swiftshader",
    // Without a debugger to wait for, a headless browser quits once the page has loaded.
    "--remote-debugging-port=0",
];

/// The first Chrome, Edge or Chromium on the PATH or in the usual places.
pub fn find_browser() -> Result<PathBuf> {
    let windows =
        ["ProgramFiles", "ProgramFiles(x86)", "LocalAppData"].into_iter().filter_map(std::env::var_os);
    let roots = windows
        .map(PathBuf::from)
        .chain(["/Applications".into()])
        .chain(std::env::home_dir().map(|home| home.join("Applications")));
    let installed = roots
        .flat_map(|root| INSTALLED.iter().map(move |path| root.join(path)))
        .filter(|path| path.is_file());
    let found = PROGRAMS.iter().filter_map(|name| which::which(name).ok()).chain(installed).next();
    found.ok_or_else(|| {
        error!("found no Chrome, Edge or Chromium").with_help("install one, or name it with --browser PATH")
    })
}

pub(crate) struct Process {
    child: Child,
    profile: TempDir,
}

impl Process {
    const LOG: &str = "stderr.log";

    pub fn spawn(executable: &Path, url: &str) -> Result<Self> {
        let subject = || format!("cannot start {}", executable.display());
        let profile = tempfile::Builder::new().prefix("webnnc-browser-").tempdir().context(subject)?;
        let mut command = Command::new(executable);
        command.args(FLAGS).arg(format!("--user-data-dir={}", profile.path().display()));
        if is_root(profile.path()) {
            // Chromium refuses to start its sandbox as root.
            command.arg("--no-sandbox");
        }
        let log = File::create(profile.path().join(Self::LOG)).context(subject)?;
        let child =
            command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().context(subject);
        Ok(Self {
            child: child
                .map_err(|error| error.with_help("name a Chrome, Edge or Chromium with --browser PATH"))?,
            profile,
        })
    }

    pub fn check_alive(&mut self) -> Result<()> {
        if let Some(status) = self.child.try_wait().context(|| "the browser")? {
            let log = fs::read_to_string(self.profile.path().join(Self::LOG)).unwrap_or_default();
            bail!("the browser quit ({status}) {}", log.lines().last().unwrap_or_default());
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have quit already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(unix)]
fn is_root(own_folder: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    own_folder.metadata().is_ok_and(|metadata| metadata.uid() == 0)
}

#[cfg(not(unix))]
fn is_root(_: &Path) -> bool {
    false
}
