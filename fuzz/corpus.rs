//! The corpus reader, on each kind of file. On JSON Lines it must agree with `serde_json`.
#![no_main]

use std::sync::{Arc, LazyLock};

use huozi::Result;
use huozi::internals::jobs::corpus::{Corpus, FileKind, FileRange};
use libfuzzer_sys::fuzz_target;
use serde_json::Value;

static FILE: LazyLock<tempfile::NamedTempFile> =
    LazyLock::new(|| tempfile::NamedTempFile::new().unwrap());

/// Each record's text, or the problem with it, from spans that start at `starts`.
fn read(kind: FileKind, starts: &[u64]) -> Result<Vec<Result<String, String>>> {
    let span = |index: usize| FileRange {
        path: FILE.path().into(),
        kind,
        guessed: true,
        start: starts[index],
        end: starts.get(index + 1).copied(),
        size: 0,
    };
    let corpus = Arc::new(Corpus {
        spans: (0..starts.len()).map(span).collect(),
        field: "text".into(),
        open_parquet: |_, _| unreachable!(),
    });
    let (mut records, mut scratch) = (Vec::new(), Vec::new());
    for block in corpus.blocks(None) {
        block?.records(&mut scratch, |record| {
            records.push(record.map(str::to_owned).map_err(|bad| bad.problem.into()));
            Ok(())
        })?;
    }
    Ok(records)
}

fuzz_target!(|data: &[u8]| {
    std::fs::write(FILE.path(), data).unwrap();
    let _ = (read(FileKind::Text, &[0]), read(FileKind::Lines, &[0]));
    let Ok(records) = read(FileKind::Jsonl, &[0]) else {
        return;
    };
    // Compressed input is neither split nor compared.
    let Ok(text) = str::from_utf8(data) else {
        return;
    };
    if let Ok(halves) = read(FileKind::Jsonl, &[0, data.len() as u64 / 2 + 1]) {
        assert_eq!(halves, records);
    }
    let lines = text.split('\n').map(|line| line.strip_prefix('\u{feff}').unwrap_or(line));
    let lines: Vec<_> = lines.filter(|line| !line.trim_ascii().is_empty()).collect();
    assert_eq!(lines.len(), records.len());
    for (line, record) in lines.iter().zip(&records) {
        // The reader takes more than this does: NaN, and lone surrogates.
        if let Ok(value) = serde_json::from_str::<Value>(line)
            && !record.as_ref().is_err_and(|problem| problem.ends_with("twice"))
        {
            assert_eq!(record.as_deref().ok(), value["text"].as_str(), "{line}");
        }
    }
});
