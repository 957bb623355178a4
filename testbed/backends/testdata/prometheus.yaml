# No scrapes. Names stay as they were sent, so that each sample can be matched with its data point.
otlp:
  translation_strategy: NoTranslation
