tools:
  python: tools.py
allow:
- double
- add_note
reads:
- double
writes:
  tools:
  - add_note
  policy: allow
tasks:
- id: t1
  question: 'What is twice #1?'
- id: t2
  question: 'What is twice #2?'
- id: t3
  question: 'What is twice #3?'
- id: t4
  question: 'What is twice #4?'
- id: t5
  question: 'What is twice #5?'
- id: t6
  question: 'What is twice #6?'
examples: []
