//! The `compile` command that goes with the command that is running.

use std::path::Path;

use itertools::Itertools;
use webnnc_onnx::shell_word;

/// The flags of a command that `compile` does not take.
pub(super) struct OwnFlags {
    pub switches: &'static [&'static str],
    pub with_values: &'static [&'static str],
}

/// The other arguments of `command` suit `compile` too, so they carry over as the user wrote them.
pub(super) fn compile_command(command: &str, own: &OwnFlags, folder: &Path, further: Vec<String>) -> String {
    let given = std::env::args_os().skip_while(|word| word != command).skip(1);
    let mut given = given.map(|word| word.to_string_lossy().into_owned());
    let (mut words, mut after_flags) = (Vec::new(), Vec::new());
    while let Some(word) = given.next() {
        match word.split_once('=') {
            None if word == "--" => after_flags.extend([word].into_iter().chain(&mut given)),
            None if own.switches.contains(&&*word) => {}
            None if own.with_values.contains(&&*word) => drop(given.next()),
            Some((flag, _)) if own.with_values.contains(&flag) => {}
            _ => words.push(word),
        }
    }
    words.extend(["-o".into(), folder.to_string_lossy().into()]);
    let [words, after_flags] = [words, after_flags].map(|words| words.into_iter().map(quoted));
    format!("webnnc compile {}", words.chain(further).chain(after_flags).join(" "))
}

fn quoted(word: String) -> String {
    word.split('=').map(shell_word).join("=")
}
