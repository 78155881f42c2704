"""Corpus files to training shards, and shards to a data loader."""

from huozi.sharding.job import shard
from huozi.sharding.reading import Shards, Windows

__all__ = ["Shards", "Windows", "shard"]
