//! `inspect`'s report for a reader.

use anstyle::Style;
use itertools::{Itertools, chain};

use super::report::{Backend, Dimension, Handover, Operator, Remark, Report, Share, Tensor};
use crate::cli::output::{BAD, GOOD, size};
use crate::examine::Examined;

const HEADING: Style = Style::new().bold();
/// The most rows that a list of tensors or guards has. The JSON has them all.
const MOST_ROWS: usize = 8;

pub(super) fn render(report: &Report, examined: &Examined) -> String {
    let opsets = report.opsets.iter().map(|(domain, version)| format!("{} {version}", domain.escape_debug()));
    let about = [
        report.producer.as_ref().map(|producer| format!("made by {}", producer.escape_debug())),
        (!report.opsets.is_empty()).then(|| format!("opsets: {}", opsets.format(", "))),
    ];
    let weights = report.weight_bytes.iter().map(|(dtype, &bytes)| vec![(*dtype).into(), size(bytes)]);
    let about_the_model = [
        (report.model.clone(), about.into_iter().flatten().collect()),
        ("Inputs".into(), tensors(&report.inputs)),
        ("Outputs".into(), tensors(&report.outputs)),
        ("Open dimensions".into(), table(report.dimensions.iter().map(dimension))),
        ("Guards, which the module checks".into(), shortened(messages(&report.guards))),
        ("Weights".into(), table(weights)),
        ("ONNX operators".into(), table(report.operators.iter().map(operator))),
    ];
    let shares = report.backends.values().filter(|_| report.compiles).flat_map(share);
    let about_the_module = [
        ("Back ends".into(), shares.collect()),
        (
            "Where WebNN hands over to WebAssembly".into(),
            shortened(report.handovers.iter().map(handover).collect()),
        ),
        ("Lossy or range-limited steps".into(), messages(&report.notes)),
    ];
    let sections = chain!(about_the_model, report.backends.values().map(operations), about_the_module);
    let shown = sections.filter(|(_, lines)| !lines.is_empty());
    let shown =
        shown.map(|(title, lines)| format!("{HEADING}{title}{HEADING:#}\n  {}\n\n", lines.join("\n  ")));
    let verdict = match &examined.module {
        Ok(_) => format!("{GOOD}It compiles.{GOOD:#}"),
        Err(blockers) => format!("{BAD}It does not compile:{BAD:#} {blockers}\n"),
    };
    let next = report.command.as_ref().map_or(String::new(), |command| format!("\nNext, run\n  {command}"));
    format!("{}{verdict}{next}", shown.format("")).trim_end().into()
}

fn operations(backend: &Backend) -> (String, Vec<String>) {
    let total: usize = backend.operations.values().sum();
    let rows = backend.operations.iter().map(|(name, count)| format!("{count} {name}")).chunks(6);
    (
        format!("{} operations: {total}", backend.title),
        rows.into_iter().map(|mut row| row.join(", ")).collect(),
    )
}

fn share(backend: &Backend) -> Vec<String> {
    let share = match backend.runs {
        Share::All => "runs the whole model",
        Share::Part => "runs a part, and leaves the rest to WebAssembly",
        Share::None if backend.blockers.is_empty() => "is left out",
        Share::None => "cannot run it",
    };
    let reasons = backend.blockers.iter().map(|blocker| format!("  {}", with_node(blocker)));
    shortened([format!("{} {share}", backend.title)].into_iter().chain(reasons).collect())
}

fn with_node(remark: &Remark) -> String {
    match remark.operator.zip(remark.node) {
        Some((operator, node)) => format!("{} node {node:?}: {}", operator.escape_debug(), remark.message),
        None => remark.message.clone(),
    }
}

fn handover(Handover { why, operations }: &Handover) -> String {
    format!("{} (operations from here on: {operations})", with_node(why))
}

fn tensors(tensors: &[Tensor]) -> Vec<String> {
    let ty = |tensor: &Tensor| tensor.ty.map_or("unknown".into(), ToString::to_string);
    shortened(table(tensors.iter().map(|tensor| vec![tensor.name.into(), ty(tensor)])))
}

fn dimension(&Dimension { name, must_pin }: &Dimension) -> Vec<String> {
    let advice =
        if must_pin { "must be pinned with --override-dim" } else { "given to run() or load(), or pinned" };
    vec![name.into(), advice.into()]
}

fn messages(remarks: &[Remark]) -> Vec<String> {
    remarks.iter().map(|remark| remark.message.clone()).collect()
}

fn operator(operator: &Operator) -> Vec<String> {
    let &Operator { count, direct, decomposed, folded, blocked, unchecked, wasm, .. } = operator;
    let fates = [
        ("direct", direct),
        ("decomposed", decomposed),
        ("folded", folded),
        ("BLOCKED", blocked),
        ("unchecked", unchecked),
        ("on WebAssembly", wasm),
    ];
    let fates = fates.iter().filter(|(_, nodes)| *nodes > 0);
    let mut fates =
        fates.map(|&(fate, nodes)| if nodes == count { fate.into() } else { format!("{nodes} {fate}") });
    vec![operator.name.clone(), format!("{count:5}"), fates.join(", "), operator.becomes.iter().join(" ")]
}

fn shortened(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_ROWS + 1 {
        let more = lines.drain(MOST_ROWS..).len();
        lines.push(format!("and {more} more, which --json lists"));
    }
    lines
}

/// Aligns columns, and keeps the control characters of a model's names from the terminal.
fn table(rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let rows =
        rows.map(|row| row.iter().map(|cell| cell.escape_debug().to_string()).collect_vec()).collect_vec();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(40);
    let widths = (0..rows.first().map_or(0, Vec::len)).map(width).collect_vec();
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).join("  ");
    rows.iter().map(|row| line(row).trim_end().into()).collect()
}
