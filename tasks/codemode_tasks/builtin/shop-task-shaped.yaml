# The best known plan of each `shop` template with --toolset task-shaped.
status-count: |
  found = summarize_orders(status=status)
  found["count"]
city-count: |
  found = count_customers(city=city)
  found
large-orders: |
  found = summarize_orders(amount_above=floor)
  found["count"]
low-stock: |
  found = summarize_products(stock_below=ceiling)
  found["count"]
orders-since: |
  found = summarize_orders(since=day)
  found["count"]
other-categories: |
  every = summarize_products()
  some = summarize_products(category=category)
  every["count"] - some["count"]
city-segment-count: |
  found = count_customers(city=city, segment=segment)
  found
bulk-by-status: |
  found = summarize_orders(status=status, min_quantity=least)
  found["count"]
price-of: |
  found = find_products(title=title)
  found[0]["price"]
amount-of: |
  found = find_orders(order_id=order)
  found[0]["amount"]
stock-of: |
  found = find_products(product_id=product)
  found[0]["stock"]
all-amounts: |
  found = summarize_orders()
  found["amount"]
all-stock: |
  found = summarize_products()
  found["stock"]
status-total: |
  found = summarize_orders(status=status)
  found["amount"]
category-stock: |
  found = summarize_products(category=category)
  found["stock"]
customer-total: |
  found = summarize_orders(customer_id=customer)
  found["amount"]
product-units: |
  found = summarize_orders(product_id=product)
  found["quantity"]
month-total: |
  found = summarize_orders(month=month)
  found["amount"]
small-order-units: |
  found = summarize_orders(amount_below=ceiling)
  found["quantity"]
average-price: |
  found = summarize_products(category=category)
  found["average_price"]
three-orders: |
  found = [find_orders(order_id=key) for key in [a, b, last]]
  round(sum(one[0]["amount"] for one in found), 2)
city-orders: |
  found = summarize_orders(city=city)
  found["count"]
category-orders: |
  found = summarize_orders(category=category)
  found["count"]
country-products: |
  found = summarize_products(country=country)
  found["count"]
dear-product-orders: |
  found = summarize_orders(price_above=floor)
  found["count"]
segment-total: |
  found = summarize_orders(segment=segment)
  found["amount"]
named-total: |
  found = summarize_orders(customer_name=name)
  found["amount"]
company-stock: |
  found = summarize_products(company=company)
  found["stock"]
who-ordered: |
  found = find_orders(order_id=order)
  found[0]["name"]
never-in-status: |
  found = count_customers(with_no_order_in=status)
  found
prices-per-order: |
  found = find_orders(customer_id=customer)
  round(sum(o["price"] for o in found), 2)
city-status-total: |
  found = summarize_orders(status=status, city=city)
  found["amount"]
category-month-units: |
  found = summarize_orders(category=category, month=month)
  found["quantity"]
country-total: |
  found = summarize_orders(country=country)
  found["amount"]
city-category-count: |
  found = summarize_orders(city=city, category=category)
  found["count"]
buyers-of-category: |
  found = summarize_orders(category=category)
  found["different_customers"]
dearest-in-category: |
  found = find_products(category=category, limit=1)
  found[0]["title"]
top-customer: |
  found = top_customers(city=city, limit=1)
  found[0]["name"]
paid-minus-other: |
  paid = summarize_orders(status="paid")
  other = summarize_orders(status=status)
  round(paid["amount"] - other["amount"], 2)
city-average: |
  found = summarize_orders(city=city)
  found["average_amount"]
branch-on-stock: |
  one = find_products(product_id=product)
  found = summarize_orders(product_id=product)
  found["amount" if one[0]["stock"] < 200 else "quantity"]
branch-on-amount: |
  found = [find_orders(order_id=key)[0] for key in [a, b]]
  max((o["amount"], o["name"]) for o in found)[1]
