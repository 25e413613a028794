//! One file's way from the hub into the cache, resumed wherever the connection drops.

use std::fs::{self, File};
use std::io::{self, Seek, Write};

use reqwest::StatusCode;

use super::cache::{Age, Cache, is_plain_path, temporary_beside};
use super::client::{Client, Failure, Reply, Retries, header};
use crate::cli::model::Reference;
use crate::cli::progress::Bar;

pub(super) struct Transfer<'a> {
    pub client: &'a Client<'a>,
    pub reference: &'a Reference<'a>,
    pub commit: &'a str,
    pub name: &'a str,
}

impl Transfer<'_> {
    pub async fn into_cache(self, cache: &Cache) -> Result<(), Failure> {
        let mut retries = Retries::default();
        let first = loop {
            match self.request(0).await {
                Ok(reply) => break reply,
                Err(failure) => retries.after(failure).await?,
            }
        };
        let Some(etag) = etag(&first) else {
            // Some mirrors leave out the ETag that names a blob.
            let place = cache.snapshot(self.commit).join(self.name);
            let mut file = temporary_beside(&place)?;
            self.fill(file.as_file_mut(), first).await?;
            return Ok(file.persist(place).map(drop).map_err(io::Error::from)?);
        };
        let (_lock, blob) = (cache.lock(&etag)?, cache.blob(&etag));
        let age = if blob.exists() { Age::Old } else { Age::New };
        if let Age::New = age {
            // What an earlier run left here is kept.
            let partial = blob.with_added_extension("incomplete");
            self.fill(&mut File::options().create(true).write(true).truncate(false).open(&partial)?, first)
                .await?;
            fs::rename(partial, blob)?;
        }
        Ok(cache.link(&etag, age, self.commit, self.name)?)
    }

    async fn request(&self, start: u64) -> Result<Reply, Failure> {
        let Reference { repository, revision, .. } = *self.reference;
        let path: Vec<_> =
            repository.split('/').chain(["resolve", revision]).chain(self.name.split('/')).collect();
        let reply = self.client.get(&path, start).await?;
        if header(&reply.from_hub, "x-repo-commit").is_some_and(|commit| commit != self.commit) {
            return Err(Failure::Protocol("the repository changed meanwhile".into()));
        }
        Ok(reply)
    }

    /// Adds what the file lacks. `first` is the reply to a request for all of it.
    async fn fill(&self, file: &mut File, first: Reply) -> Result<(), Failure> {
        let linked_size = header(&first.from_hub, "x-linked-size").and_then(|size| size.parse().ok());
        let size = linked_size.or(first.response.content_length());
        let bar = Bar::of_bytes(format!("downloading {}", self.name), size.unwrap_or(0));
        let mut furthest = file.seek(io::SeekFrom::End(0))?;
        // Without a size, nothing says that an earlier run left a proper part.
        let mut unread = (furthest == 0 || size.is_none_or(|size| furthest >= size)).then_some(first);
        let mut retries = Retries::default();
        while let Err(failure) = self.receive(file, unread.take(), size, &bar).await {
            if file.stream_position()? > furthest {
                (furthest, retries) = (file.stream_position()?, Retries::default());
            }
            retries.after(failure).await?;
        }
        Ok(())
    }

    async fn receive(
        &self,
        file: &mut File,
        reply: Option<Reply>,
        size: Option<u64>,
        bar: &Bar,
    ) -> Result<(), Failure> {
        let start = file.stream_position()?;
        let Reply { mut response, .. } = match reply {
            Some(reply) => reply,
            None => self.request(start).await?,
        };
        let range = header(response.headers(), "content-range").unwrap_or_default();
        if response.status() != StatusCode::PARTIAL_CONTENT {
            file.set_len(0).and_then(|()| file.rewind())?;
        } else if !range.starts_with(&format!("bytes {start}-")) {
            return Err(Failure::Protocol("the server sent another part than was asked for".into()));
        }
        while let Some(chunk) = response.chunk().await? {
            file.write_all(&chunk)?;
            bar.set_position(file.stream_position()?);
        }
        match (file.stream_position()?, size) {
            (received, Some(size)) if received != size => {
                // These may be other bytes altogether, such as a proxy's page.
                file.set_len(0)?;
                Err(Failure::Protocol(format!("the server sent {received} bytes in place of {size}")))
            }
            _ => Ok(()),
        }
    }
}

fn etag(reply: &Reply) -> Option<String> {
    let etag = header(&reply.from_hub, "x-linked-etag").or_else(|| header(&reply.from_hub, "etag"))?;
    let etag = etag.trim_start_matches("W/").trim_matches('"');
    (is_plain_path(etag) && !etag.contains('/')).then(|| etag.into())
}
