name: <script>alert("desk")</script>
tools: {python: tools.py}
allow: [find_order, refund]
writes: {tools: [refund, erase_customer], max: 3}
tasks:
  - {question: "What did order 1 cost?", answer: 5}
