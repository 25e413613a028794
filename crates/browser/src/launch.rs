//! Finding and starting the user's browser.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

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

/// They have no WebNN, so they come after all others.
const FIREFOX_PROGRAMS: &[&str] = &["firefox", "firefox-esr"];
const FIREFOX_INSTALLED: &[&str] = &["Firefox.app/Contents/MacOS/firefox", "Mozilla Firefox/firefox.exe"];

/// What Chromium's flags do: WebGPU, no first-run pages, no proxy, and no traffic of the browser's own.
const FIREFOX_PREFERENCES: &[(&str, &str)] = &[
    ("app.normandy.enabled", "false"),
    ("browser.aboutwelcome.enabled", "false"),
    ("browser.region.update.enabled", "false"),
    ("browser.safebrowsing.malware.enabled", "false"),
    ("browser.safebrowsing.phishing.enabled", "false"),
    ("browser.shell.checkDefaultBrowser", "false"),
    ("browser.startup.homepage_override.mstone", r#""ignore""#),
    ("datareporting.policy.dataSubmissionEnabled", "false"),
    ("dom.max_script_run_time", "0"),
    ("dom.webgpu.allow-in-parent", "true"),
    ("dom.webgpu.enabled", "true"),
    ("gfx.webgpu.ignore-blocklist", "true"),
    ("network.captive-portal-service.enabled", "false"),
    ("network.connectivity-service.enabled", "false"),
    ("network.proxy.type", "0"),
];

pub(crate) const NAME_A_BROWSER: &str = "name a Chrome, Edge, Chromium or Firefox with --browser PATH";

const CHROMIUM_FLAGS: &[&str] = &[
    "--headless",
    "--enable-features=WebMachineLearningNeuralNetwork",
    // WebGPU then has a software adapter where there is no GPU, and exact timestamps.
    "--enable-unsafe-webgpu",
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

/// The first Chrome, Edge or Chromium on the PATH or in the usual places, or failing those, Firefox.
pub fn find_browser() -> Result<PathBuf> {
    find(PROGRAMS, INSTALLED).or_else(find_firefox).ok_or_else(|| {
        error!("found no Chrome, Edge, Chromium or Firefox")
            .with_help("install one, or name it with --browser PATH")
    })
}

/// The first Firefox on the PATH or in the usual places.
pub fn find_firefox() -> Option<PathBuf> {
    find(FIREFOX_PROGRAMS, FIREFOX_INSTALLED)
}

fn find(programs: &[&str], installed: &[&str]) -> Option<PathBuf> {
    let windows =
        ["ProgramFiles", "ProgramFiles(x86)", "LocalAppData"].into_iter().filter_map(std::env::var_os);
    let roots = windows
        .map(PathBuf::from)
        .chain(["/Applications".into()])
        .chain(std::env::home_dir().map(|home| home.join("Applications")));
    let installed = roots
        .flat_map(|root| installed.iter().map(move |path| root.join(path)))
        .filter(|path| path.is_file());
    programs.iter().filter_map(|name| which::which(name).ok()).chain(installed).next()
}

fn firefox(executable: &Path, profile: &Path) -> io::Result<Command> {
    let lines = FIREFOX_PREFERENCES.iter().map(|(name, value)| format!("user_pref({name:?}, {value});\n"));
    fs::write(profile.join("user.js"), lines.collect::<String>())?;
    let mut command = Command::new(executable);
    command.args(["--headless", "--no-remote", "--profile"]).arg(profile);
    Ok(command)
}

fn chromium(executable: &Path, profile: &Path) -> Command {
    let mut command = Command::new(executable);
    command.args(CHROMIUM_FLAGS).arg(format!("--user-data-dir={}", profile.display()));
    if is_root(profile) {
        // Chromium refuses to start its sandbox as root.
        command.arg("--no-sandbox");
    }
    command
}

fn is_firefox(executable: &Path) -> bool {
    executable.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains("firefox"))
}

pub(crate) struct Process {
    child: Child,
    /// The last line of its standard error. That comes when its helper processes, which share it, have ended too.
    last_words: Receiver<Vec<u8>>,
    _profile: TempDir,
}

impl Process {
    pub fn spawn(executable: &Path, url: &str) -> Result<Self> {
        let subject = || format!("cannot start {}", executable.display());
        let profile = tempfile::Builder::new().prefix("webnnc-browser-").tempdir().context(subject)?;
        let mut command = match is_firefox(executable) {
            true => firefox(executable, profile.path()).context(subject)?,
            false => chromium(executable, profile.path()),
        };
        command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().context(subject).map_err(|error| error.with_help(NAME_A_BROWSER))?;
        let lines = BufReader::new(child.stderr.take().expect("it was piped")).split(b'\n');
        let (sender, last_words) = mpsc::channel();
        thread::spawn(move || sender.send(lines.map_while(io::Result::ok).last().unwrap_or_default()));
        Ok(Self { child, last_words, _profile: profile })
    }

    pub fn check_alive(&mut self) -> Result<()> {
        if let Some(status) = self.child.try_wait().context(|| "the browser")? {
            bail!("the browser quit ({status}) {}", self.wait_for_helpers());
        }
        Ok(())
    }

    fn wait_for_helpers(&self) -> String {
        let line = self.last_words.recv_timeout(Duration::from_secs(5)).unwrap_or_default();
        String::from_utf8_lossy(&line).trim_end().to_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have quit already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        // They write to the profile as they end, which would keep it from being removed.
        self.wait_for_helpers();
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
