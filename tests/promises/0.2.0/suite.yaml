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
  answer: 2
- id: t2
  question: 'What is twice #2?'
  answer: 4
- id: t3
  question: 'What is twice #3?'
  answer: 6
- id: t4
  question: 'What is twice #4?'
  answer: 8
- id: t5
  question: 'What is twice #5?'
  answer: 10
- id: t6
  question: 'What is twice #6?'
  answer: 12
examples: []
requests:
- question: 'What is twice #1?'
  tool: double
  arguments:
    number: 1
